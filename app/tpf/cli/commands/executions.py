"""`tpf executions`: looks at history, and retries or cancels."""

import sys
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal
from uuid import UUID

import typer

from tpf.cli.launch import Json
from tpf.cli.state import StateOf, has_history, whereabouts, with_database, with_history
from tpf.model.errors import UsageError
from tpf.model.status import Status
from tpf.model.text import storable
from tpf.settings import Settings

if TYPE_CHECKING:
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
    print(found.as_json() if as_json else "\n".join(history.detail(found)))


def _changing(action: Literal["retry", "cancel"]) -> Callable[..., None]:
    def command(
        ids: Ids = None,
        statuses: Statuses = None,
        pipeline: Pipeline = None,
        key: Key = None,
        file: StateOf = None,
        as_json: Json = False,
    ) -> None:
        from tpf.api import operating, views
        from tpf.cli import history

        wanted = _filter(pipeline, statuses, key)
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
        print(changed.as_json() if as_json else history.changed(action, changed))
        if refusals:
            raise UsageError("\n".join(refusals))

    return command


def _exporting(what: Literal["rejects", "interactions"]) -> Callable[..., None]:
    def command(
        execution: Id, as_csv: Csv = False, file: StateOf = None, as_json: Json = False
    ) -> None:
        from tpf.cli import history

        if as_json and as_csv:
            raise UsageError("Choose --json or --csv.")
        read, kind, as_text = history.EXPORTS[what]
        write = partial(history.print_csv, kind=kind) if as_csv else as_text
        write = history.print_json if as_json else write
        with_history(file, lambda database: write(read(database, execution)))

    return command


for name, command, purpose in (
    ("retry", _changing("retry"), "Run executions again, by id or by filter. Replies are kept."),
    (
        "cancel",
        _changing("cancel"),
        "End live executions and dismiss failed ones, by id or filter.",
    ),
    ("rejects", _exporting("rejects"), "Print the items that an execution set aside, and why."),
    ("interactions", _exporting("interactions"), "Print an execution's requests and replies."),
):
    app.command(name, help=purpose)(command)
