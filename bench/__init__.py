"""Benchmarks of tpf beside its peers: `python -m bench --help`."""
