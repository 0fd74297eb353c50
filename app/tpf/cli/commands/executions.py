"""`tpf executions`: looks at history, and retries or cancels."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import UUID

import typer

from tpf.cli.display import count
from tpf.cli.launch import Json
from tpf.cli.state import StateOf, has_history, whereabouts, with_database, with_history
from tpf.model.errors import UsageError
from tpf.model.status import Status
from tpf.model.text import storable
from tpf.settings import Settings

if TYPE_CHECKING:
    from pathlib import Path

    from tpf.api.views import View
    from tpf.store.database import Database
    from tpf.store.history import Filter

app = typer.Typer(help="List, show, retry and cancel executions.", no_args_is_help=True)

Id = Annotated[UUID, typer.Argument(metavar="ID")]
Ids = Annotated[list[UUID] | None, typer.Argument(metavar="[ID]...")]
Statuses = Annotated[
    list[Status] | None, typer.Option("--status", case_sensitive=False, help="May be repeated.")
]
Pipeline = Annotated[str | None, typer.Option(help="A pipeline's appName.")]
Key = Annotated[str | None, typer.Option(help="A source key. * is any text, ? one character.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]


def _filter(pipeline: str | None, statuses: list[Status] | None, key: str | None) -> "Filter":
    from tpf.store.history import Filter

    if "" in (pipeline, key):  # An unset shell variable must not widen the filter.
        raise UsageError("--pipeline and --key cannot be empty.")
    return Filter(pipeline and storable(pipeline), statuses or (), key and storable(key))


@app.command("list")
def list_(
    statuses: Statuses = None,
    pipeline: Pipeline = None,
    key: Key = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="[default: 50, and all with --json]")
    ] = None,
    file: StateOf = None,
    as_json: Json = False,
) -> None:
    """List executions, newest first."""
    from tpf.api import inspecting, views
    from tpf.cli import history

    settings, wanted = Settings.from_environment(file), _filter(pipeline, statuses, key)
    most, shown = limit or (sys.maxsize if as_json else 50), 0
    cursor: str | None = ""

    async def rows(database: "Database") -> AsyncIterator[views.Execution]:
        nonlocal cursor, shown
        while cursor is not None and shown < most:
            size = min(most - shown, 1000)
            page = await database.query(inspecting.executions, wanted, size, cursor)
            cursor, shown = page.next, shown + len(page.data)
            for row in page.data:
                yield row

    async def show_all(database: "Database") -> None:
        if as_json:
            await history.print_json(rows(database))
        elif found := [row async for row in rows(database)]:
            print(*history.table(found), sep="\n")

    if has_history(settings):
        with_database(settings, show_all)
    elif as_json:
        print("[]")
    if not shown:
        print(f"No executions{' match' * any(wanted)}. {whereabouts(settings)}", file=sys.stderr)
    elif cursor:
        print(f"These are the newest {shown:,}. --limit shows more.", file=sys.stderr)


@app.command()
def show(execution: Id, file: StateOf = None, as_json: Json = False) -> None:
    """Show one execution, with its steps, awaits and outputs."""
    from tpf.api import inspecting
    from tpf.cli import history

    found = with_history(file, lambda database: database.query(inspecting.detail, execution))
    print(history.as_json(found) if as_json else "\n".join(history.detail(found)))


def _change(
    action: Literal["retry", "cancel"],
    ids: list[UUID] | None,
    wanted: "Filter",
    file: "Path | None",
    as_json: bool,
) -> None:
    from tpf.api import operating, views
    from tpf.cli import history

    if ids and any(wanted):
        raise UsageError("Give ids or a filter, not both.")
    refusals: list[str] = []

    async def change(database: "Database") -> views.Changed:
        if not ids:
            return await operating.by_filter(database, action, wanted)
        for execution in set(ids):
            try:
                await operating.by_id(database, action, execution)
            except UsageError as error:
                refusals.append(str(error))
        return views.Changed(count=len(set(ids)) - len(refusals))

    changed = with_history(file, change)
    done = f"{'Queued' if action == 'retry' else 'Cancelled'} {count(changed.count, 'execution')}."
    if action == "retry" and changed.count:
        done += " A running server takes that up; otherwise the next `tpf run` does."
    print(history.as_json(changed) if as_json else done)
    if refusals:
        raise UsageError("\n".join(refusals))


@app.command()
def retry(
    ids: Ids = None,
    statuses: Statuses = None,
    pipeline: Pipeline = None,
    key: Key = None,
    file: StateOf = None,
    as_json: Json = False,
) -> None:
    """Run executions again, by id or by filter. Recorded replies are kept."""
    _change("retry", ids, _filter(pipeline, statuses, key), file, as_json)


@app.command()
def cancel(
    ids: Ids = None,
    statuses: Statuses = None,
    pipeline: Pipeline = None,
    key: Key = None,
    file: StateOf = None,
    as_json: Json = False,
) -> None:
    """End live executions and dismiss failed ones, by id or by filter."""
    _change("cancel", ids, _filter(pipeline, statuses, key), file, as_json)


def _printer(
    kind: "type[View]", as_text: Callable[[Any], Awaitable[None]], as_json: bool, as_csv: bool
) -> Callable[[Any], Awaitable[None]]:
    from tpf.cli import history

    if as_json and as_csv:
        raise UsageError("Choose --json or --csv.")
    if as_csv:
        return lambda rows: history.print_csv(rows, kind)
    return history.print_json if as_json else as_text


@app.command()
def rejects(
    execution: Id, as_csv: Csv = False, file: StateOf = None, as_json: Json = False
) -> None:
    """Print the items that an execution set aside, with their reasons."""
    from tpf.api import inspecting, views
    from tpf.cli import history

    write = _printer(views.Rejected, history.print_rejects, as_json, as_csv)
    with_history(file, lambda database: write(inspecting.all_rejects(database, execution)))


@app.command()
def interactions(
    execution: Id, as_csv: Csv = False, file: StateOf = None, as_json: Json = False
) -> None:
    """Print each of an execution's requests as unsent, unanswered or answered."""
    from tpf.api import inspecting, views
    from tpf.cli import history

    write = _printer(views.Interaction, history.print_interactions, as_json, as_csv)
    with_history(file, lambda database: write(inspecting.interactions(database, execution)))
