"""One module per provider of stored objects, behind one protocol. Knows no SQL."""
