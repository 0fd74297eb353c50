"""Alembic migrations of the `tpf` schema."""
