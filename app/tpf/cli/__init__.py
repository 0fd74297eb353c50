"""The `tpf` command."""
