"""Binds a plan to the stages, and runs one execution from start to end."""
