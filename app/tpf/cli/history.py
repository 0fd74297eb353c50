"""Prints the views of history as text, JSON or CSV."""

import json
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import datetime
from typing import Any

from tpf.api import inspecting, views
from tpf.cli.display import count, one_line, plain


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"


def table(executions: Sequence[views.Execution]) -> Iterator[str]:
    rows = [("ID", "PIPELINE", "STATUS", "ADMITTED", "KEY")]
    for e in executions:
        key = one_line(e.source_key) + (f"  ({one_line(e.error_code)})" if e.error_code else "")
        rows.append((str(e.id), one_line(e.pipeline), e.status, _time(e.created_at), key))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    for *cells, last in rows:
        yield "  ".join([*map(str.ljust, cells, widths), last])


def detail(e: views.Detail) -> Iterator[str]:
    yield f"{e.status} {one_line(e.source_key)} ({e.id})"
    yield f"  Pipeline {one_line(e.pipeline)}, attempt {e.attempt}"
    moments = {"Admitted": e.created_at, "Finished": e.finished_at, "Next try": e.due_at}
    yield from (f"  {name} {_time(moment)}" for name, moment in moments.items() if moment)
    if e.error_message:
        yield plain(f"  {e.error_code}: {e.error_message}")
    for step in e.steps:
        rejected = f", {step.rejected:,} rejected" if step.rejected else ""
        yield f"  Step {one_line(step.name)}: {step.received:,} in, {step.emitted:,} out{rejected}"
    for unit in e.units:
        parts = {
            "reused": unit.reused,
            "unsent": unit.unsent,
            "awaited": unit.in_flight,
            "timed out": unit.timed_out,
            "failed": unit.failed,
        }
        figures = "".join(f", {number:,} {name}" for name, number in parts.items() if number)
        yield f"  Await {one_line(unit.step)}: {count(unit.requests, 'request')}{figures}"
    for output in e.outputs:
        note = ", since replaced" if output.replaced else ""
        size = count(output.size_bytes, "byte")
        yield f"  Wrote {one_line(output.key)} to {one_line(output.target)} ({size}{note})"
    if more := e.output_count - len(e.outputs):
        yield f"  ... and {count(more, 'more output')}."
    if e.rejected_items:
        yield f"  {count(e.rejected_items, 'item')} rejected. See: tpf executions rejects {e.id}"


def changed(action: str, result: views.Changed) -> str:
    number = count(result.count, "execution")
    if action == "cancel":
        return f"Cancelled {number}."
    then = " A running server takes that up; otherwise the next `tpf run` does."
    return f"Queued {number}.{then * bool(result.count)}"


async def print_json(rows: AsyncIterator[views.View]) -> None:
    opening = "["
    async for row in rows:
        print(opening + row.as_json(), end="")
        opening = ",\n"
    print("[]" if opening == "[" else "]")


async def print_csv(rows: AsyncIterator[views.View], kind: type[views.View]) -> None:
    """Payloads go in one cell each, as JSON. A cell that a spreadsheet would run is escaped."""
    from tpf.formats.options import CsvWriteOptions
    from tpf.formats.text_writers import CsvWriter

    def emit(text: str) -> None:
        shown = plain(text) if sys.stdout.isatty() else text
        sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))

    names = [field.alias or name for name, field in kind.model_fields.items()]
    writer = CsvWriter(emit, CsvWriteOptions(), names)
    async for row in rows:
        writer.add_record(json.loads(row.as_json()))
    writer.close()


async def print_rejects(rows: AsyncIterator[views.Rejected]) -> None:
    async for row in rows:
        place = ", ".join(filter(None, [row.step, f"record {row.record:,}" if row.record else ""]))
        print(one_line(f"{place or 'Input'}: {row.reason}"))
        print(one_line(f"  {json.dumps(row.item, ensure_ascii=False)}"))


async def print_interactions(rows: AsyncIterator[views.Interaction]) -> None:
    async for row in rows:
        request = json.dumps(row.request_payload, ensure_ascii=False)
        print(one_line(f"{row.interaction_id}  {row.state:<10}  {row.step_id}  {request}"))


EXPORTS: dict[str, tuple[Any, type[views.View], Any]] = {
    "rejects": (inspecting.all_rejects, views.Rejected, print_rejects),
    "interactions": (inspecting.interactions, views.Interaction, print_interactions),
}
"""How each list of an execution is read, its kind of row, and how it is printed as text."""
