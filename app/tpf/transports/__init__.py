"""One module per way of sending a request, behind one protocol. Knows no SQL."""
