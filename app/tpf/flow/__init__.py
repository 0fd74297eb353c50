"""Moves items between threads, event loops and disk, in order and in bounded memory."""
