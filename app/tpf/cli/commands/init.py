"""`tpf init`: copies an example pipeline into a folder."""

import json
import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tpf.model.errors import UsageError
from tpf.settings import STATE_FOLDER, create_state_dir

LEFTOVERS = {"outbox", STATE_FOLDER, "__pycache__", ".pytest_cache"}
SCHEMA = Path("pipeline.schema.json")

app = typer.Typer()


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Created if it is missing.")],
    template: Annotated[str, typer.Option(metavar="NAME", help="The example.")] = "csv-payments",
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Write a working example. No existing file is overwritten."""
    templates = _templates()
    if template not in templates:
        raise UsageError(f'There is no template "{template}". Choose from: {", ".join(templates)}.')
    source = templates[template]
    names = [path.relative_to(source) for path in sorted(source.rglob("*")) if path.is_file()]
    names = [name for name in names if LEFTOVERS.isdisjoint(name.parts)]
    if taken := [str(name) for name in names if os.path.lexists(folder / name)]:
        raise UsageError(
            f"{folder} already has {', '.join(taken)}. Nothing was written; choose another folder."
        )
    try:
        # A state folder of its own lets the project be moved. Among existing files it could
        # hide the history that a pipeline there keeps further up.
        fresh = not folder.exists() or not any(folder.iterdir())
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(_content(source, name))
        _write_schema(folder / SCHEMA)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error}") from None
    names.append(SCHEMA)
    if fresh:
        create_state_dir(folder / STATE_FOLDER)
    if as_json:
        print(json.dumps({"folder": str(folder), "files": [str(name) for name in names]}))
        return
    print(f"Wrote the {template} example to {folder}:", *names, sep="\n  ")
    print(f"\nNext: {_next_command(folder, names)}")


def _next_command(folder: Path, names: list[Path]) -> str:
    pipelines = [folder / name for name in names if _is_pipeline(folder / name)]
    pipelines.sort(key=lambda file: file.name != "pipeline.yaml")
    command = shlex.join(["tpf", "run", *map(str, pipelines)])
    if "provider: stdio" in pipelines[0].read_text():
        sample = next(folder / name for name in names if name.parts[0] == "inbox")
        return f"{command} < {shlex.quote(str(sample))}"
    if (upload := Path("upload.py")) in names:
        return f"{shlex.join(['python', str(folder / upload)])} && {command}"
    return command


def _is_pipeline(file: Path) -> bool:
    return file.suffix == ".yaml" and b"\nappName:" in b"\n" + file.read_bytes()


def _content(source: Path, name: Path) -> bytes:
    """A pipeline file starts with the line that gives editors completion."""
    data = (source / name).read_bytes()
    if not _is_pipeline(source / name):
        return data
    schema = "../" * (len(name.parts) - 1) + SCHEMA.name
    return f"# yaml-language-server: $schema=./{schema}\n".encode() + data


def _write_schema(file: Path) -> None:
    from tpf.pipeline.reference import pipeline_schema

    with suppress(FileExistsError), file.open("x") as out:
        json.dump(pipeline_schema(), out, indent=1)


def _templates() -> dict[str, Path]:
    package = Path(__file__).parents[2]
    # A wheel carries config/ as tpf/templates; an editable install reads the checkout's.
    folder = package / "templates"
    if not folder.is_dir():
        folder = package.parents[1] / "config"
    return {file.parent.name: file.parent for file in sorted(folder.glob("*/pipeline.yaml"))}
