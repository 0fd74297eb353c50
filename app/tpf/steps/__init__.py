"""Runs a user's step over a stream of items."""
