"""`tpf explain`: says what happened to one key."""

import json
from functools import partial
from typing import Annotated

import typer

from tpf.cli.display import lines
from tpf.cli.launch import Json, launch
from tpf.cli.one_pipeline import File, with_pipeline

app = typer.Typer()


@app.command()
def explain(
    file: File,
    key: Annotated[str, typer.Argument(metavar="KEY", help="An input's or output's key or path.")],
    as_json: Json = False,
) -> None:
    """Say what happened to an object and why, also if it was never admitted."""
    from tpf.runtime import explanation
    from tpf.runtime.key_names import spellings

    with launch([file], log_level="warning") as launched:
        found = with_pipeline(launched, partial(explanation.explain, names=spellings(key)))
    if as_json:
        print(json.dumps(found.as_json()))
    else:
        print(lines([f"{found.key}: {found.state}", *found.lines], indent="  "))
