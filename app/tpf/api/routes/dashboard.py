"""Serves the dashboard's files. They hold no data, so they need no token."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

public_router = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parents[1] / "dashboard"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    # With these the browser itself refuses innerHTML and its kin.
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@cache
def _files() -> dict[str, Path]:
    found = [file for file in _FOLDER.rglob("*") if file.suffix in _TYPES]
    return {file.relative_to(_FOLDER).as_posix(): file for file in found}


@public_router.get("/")
async def page() -> Response:
    return await asset("index.html")


@public_router.get("/dashboard/{name:path}")
async def asset(name: str) -> Response:
    if (file := _files().get(name)) is None:
        raise HTTPException(404, "The dashboard has no such file.")
    return Response(file.read_bytes(), headers=_HEADERS, media_type=_TYPES[file.suffix])
