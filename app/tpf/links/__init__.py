"""Checkpoints, hand-offs to other pipelines, lineage and the error sink."""
