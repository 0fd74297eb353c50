"""The one object through which routes reach the running node."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import Depends, Query
from starlette.requests import HTTPConnection

from tpf.api.inspecting import NotFound
from tpf.model.errors import Outage, UsageError
from tpf.runtime.completion import Completions
from tpf.runtime.registration import Registered
from tpf.runtime.submission import Submissions
from tpf.settings import Settings
from tpf.store.database import Database
from tpf.store.hints import Hints
from tpf.transports.tokens import Tokens


class Service:
    def __init__(
        self, settings: Settings, database: Database, pipelines: Sequence[Registered], hints: Hints
    ) -> None:
        """`settings` are an open node's. With no `api_token` in them, no token is right."""
        assert settings.signing_key is not None
        self.settings = settings
        self.database = database
        self.pipelines = pipelines
        self.hints = hints
        self.draining = False
        self.completions = Completions(database, pipelines, Tokens(settings.signing_key))
        self.submissions = {p.id: Submissions(database, p) for p in pipelines}

    def pipeline(self, name: str | None) -> Registered:
        """The name may be left out when one pipeline is loaded."""
        names = ", ".join(pipeline.plan.name for pipeline in self.pipelines)
        if name is None and len(self.pipelines) > 1:
            raise UsageError(f"Add ?pipeline=NAME, with one of: {names}.")
        for pipeline in self.pipelines:
            if name in (None, pipeline.plan.name):
                return pipeline
        raise NotFound(f"This server has no such pipeline. It has: {names}.")


async def _service(connection: HTTPConnection) -> Service:
    service: Service | None = connection.app.state.service
    if service is None:
        raise Outage("The server is waiting for its database.")
    return service


Served = Annotated[Service, Depends(_service)]


async def _chosen(
    service: Served,
    pipeline: Annotated[str | None, Query(description="Needed when several are loaded.")] = None,
) -> Registered:
    return service.pipeline(pipeline)


Chosen = Annotated[Registered, Depends(_chosen)]
"""The pipeline that `?pipeline=` names."""
Limit = Annotated[int, Query(ge=1, le=1000, description="The most rows in a page.")]
After = Annotated[str | None, Query(description="The `next` of the previous page.")]
