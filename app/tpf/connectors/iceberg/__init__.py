"""An Iceberg table through pyiceberg, which is slow to import: nothing else loads this package."""
