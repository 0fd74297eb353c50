"""Runs the migrations on the connection that `tpf.store.migrate` opened and locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table_schema="tpf")
context.run_migrations()
