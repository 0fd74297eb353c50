"""One module per command, named for it, each with a typer `app`."""
