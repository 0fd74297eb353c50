"""Groups and stages an execution's output, then makes it visible."""
