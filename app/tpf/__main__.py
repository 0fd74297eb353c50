"""Makes `python -m tpf` the same as `tpf`."""

from tpf.cli.main import main

if __name__ == "__main__":
    main()
