"""Finds the objects that are new and whole, and admits each once."""
