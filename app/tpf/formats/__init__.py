"""Record readers and writers. Knows no provider."""
