"""Assembles the HTTP application from the modules of `tpf.api.routes`."""

import pkgutil
from collections.abc import Collection
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI

from tpf.api import problems, routes
from tpf.api.guards import Guard, require_token
from tpf.api.service import Service


def create_app(service: Service | None = None, only: Collection[str] | None = None) -> FastAPI:
    """Until `app.state.service` is set, routes that need it answer 503.

    `only` names the modules of routes for a server that is not the API.
    """
    content = {problems.MEDIA_TYPE: {"schema": problems.Problem.model_json_schema()}}
    refusal: dict[str, Any] = {"description": "A problem document.", "content": content}
    app = FastAPI(
        title="tpf",
        version=version("tpf-pipeline"),
        docs_url=None,
        redoc_url=None,
        openapi_url="/openapi.json" if only is None else None,
        responses={"4XX": refusal, "503": refusal},
        redirect_slashes=False,
    )
    app.state.service = service
    problems.install(app)
    app.add_middleware(Guard)
    for name in only or [module.name for module in pkgutil.iter_modules(routes.__path__)]:
        module = import_module(f"{routes.__name__}.{name}")
        if router := getattr(module, "router", None):
            app.include_router(router, dependencies=[Depends(require_token)])
        if router := getattr(module, "public_router", None):
            app.include_router(router)
    return app
