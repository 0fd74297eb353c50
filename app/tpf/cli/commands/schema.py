"""`tpf schema`: describes a pipeline's types, a data file's, or the pipeline file itself."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import PydanticUserError, ValidationError

from tpf.formats.options import ReadOptions
from tpf.model.errors import UsageError
from tpf.pipeline.compiler import compile_pipelines
from tpf.pipeline.plan import InputForm
from tpf.pipeline.reference import pipeline_schema, reference_page
from tpf.pipeline.shapes import Shape

_OBJECT_FORMS = (InputForm.PATH, InputForm.BYTES, InputForm.TEXT, InputForm.SNAPSHOT)

app = typer.Typer()


@app.command()
def schema(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A pipeline file.", show_default=False)
    ] = None,
    infer: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Print a types: block for a data file.")
    ] = None,
    payload: Annotated[
        str | None, typer.Option(metavar="JSON", help="With --infer: a source's payload settings.")
    ] = None,
    pipeline: Annotated[
        bool, typer.Option("--pipeline", help="Print the JSON Schema of pipeline files.")
    ] = False,
    reference: Annotated[
        bool, typer.Option("--reference", help="Print every key of a pipeline file, as Markdown.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Print the JSON Schemas and schema ids of a pipeline's input and output."""
    if sum(map(bool, (file, infer, pipeline, reference))) != 1:
        raise UsageError("Give one of: a pipeline file, --infer FILE, --pipeline, --reference.")
    if payload and not infer:
        raise UsageError("--payload goes with --infer.")
    if infer:
        block = _inferred(infer, payload)
        print(_as_json(block) if as_json else block.rstrip("\n"))
    elif reference and not as_json:
        print(reference_page(), end="")
    else:
        print(json.dumps(_contracts(file) if file else pipeline_schema(), indent=2))


def _contracts(file: Path) -> dict[str, Any]:
    [plan] = compile_pipelines([file])
    is_object = plan.input.form in _OBJECT_FORMS and plan.input.mapper is None
    rows = Shape.of(plan.input.row) if plan.input.row else None
    unchanged = rows if not plan.steps else None
    return {
        "pipeline": plan.name,
        "input": _contract(rows or plan.input.emits, described=not is_object),
        "output": _contract(unchanged or plan.result, described=True),
    }


def _contract(shape: Shape, *, described: bool) -> dict[str, Any]:
    """A file, or a class with no JSON form, has a name and no schema."""
    try:
        if described:
            return {"type": shape.name, "schemaId": shape.schema_id, "schema": shape.json_schema()}
    except PydanticUserError:
        pass
    return {"type": shape.name, "schemaId": None, "schema": None}


def _inferred(file: Path, payload: str | None) -> str:
    from tpf.formats.infer import infer_types_block

    try:
        return infer_types_block(file, ReadOptions.model_validate_json(payload or "{}"))
    except ValidationError as error:
        first = error.errors()[0]
        where = " ".join(filter(None, ("--payload", ".".join(map(str, first["loc"])))))
        raise UsageError(f"{where}: {first['msg']}.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from None


def _as_json(block: str) -> str:
    from ruamel.yaml import YAML

    return json.dumps(YAML(typ="safe").load(block), indent=2)
