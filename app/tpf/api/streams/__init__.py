"""Streaming entry: one core, and its NDJSON and gRPC forms."""
