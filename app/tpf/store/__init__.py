"""All SQL, one module per family of transactions. Knows no pipeline."""
