"""`tpf token`: prints the API's token."""

import json

import typer

from tpf.cli.launch import Json
from tpf.cli.state import StateOf, with_database
from tpf.settings import Settings

app = typer.Typer()


@app.command()
def token(file: StateOf = None, as_json: Json = False) -> None:
    """Print the token that the API asks for."""
    from tpf.store import secrets

    settings = Settings.from_environment(file)
    value = settings.api_token or with_database(
        settings, lambda database: database.run(secrets.secret, secrets.API_TOKEN)
    )
    print(json.dumps({"token": value}) if as_json else value)
