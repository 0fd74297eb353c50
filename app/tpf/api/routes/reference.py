"""Shows the OpenAPI document as one page that loads nothing else."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

public_router = APIRouter(include_in_schema=False)

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>tpf API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
details { border-top: 1px solid #8884; padding: .5rem 0 } summary { cursor: pointer }
pre { overflow-x: auto } td { padding-right: 1rem; vertical-align: top }
</style><h1>tpf API</h1>
<p>Send <code>Authorization: Bearer TOKEN</code>; <code>tpf token</code> prints it.
For tools: <a href="openapi.json">openapi.json</a>.</p>"""
_POLICY = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


@public_router.get("/docs")
async def page(request: Request) -> HTMLResponse:
    return HTMLResponse("\n".join(_parts(request.app.openapi())), headers=_POLICY)


def _parts(document: dict[str, Any]) -> Iterator[str]:
    yield _HEAD + "<h2>Routes</h2>"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield f"<details><summary><code><b>{method.upper()}</b> {escape(path)}</code><br>"
            yield f"{escape(operation.get('description', ''))}</summary><table>"
            for parameter in operation.get("parameters", ()):
                cells = (parameter["name"], parameter["in"], parameter.get("description", ""))
                yield "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
            yield "</table>"
            if body := operation.get("requestBody"):
                yield "Body" + _block(body["content"])
            for status, response in operation["responses"].items():
                if status.startswith("2"):
                    yield f"Answer {status}" + _block(response.get("content", {}))
            yield "</details>"
    yield "<h2>Types</h2>"
    for name, schema in document["components"]["schemas"].items():
        yield f"<details><summary><code>{escape(name)}</code></summary>{_block(schema)}</details>"


def _block(value: object) -> str:
    return f"<pre>{escape(json.dumps(value, indent=2))}</pre>"
