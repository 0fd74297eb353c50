"""Fixtures and servers for the tests. Every module here is loaded as a pytest plugin."""
