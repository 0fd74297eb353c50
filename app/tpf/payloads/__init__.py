"""Brings referenced bytes to a step: the materializer, workspaces and claim checks."""
