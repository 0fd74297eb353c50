"""The sections of a pipeline file. Checks, reference docs and the JSON Schema derive from these."""
