"""Turns a pipeline's YAML and its steps' annotations into a checked plan."""
