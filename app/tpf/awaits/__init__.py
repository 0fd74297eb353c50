"""Stores requests, sends them, and reads their replies back in order."""
