"""Answers with a view that holds users' items, which FastAPI's own encoder may refuse."""

from fastapi import Response

from tpf.api.views import View


def with_items(view: View) -> Response:
    return Response(view.as_json(), media_type="application/json")
