"""Answers a name with a greeting."""

from pydantic import BaseModel

import tpf


class Request(BaseModel):
    name: str


class Greeting(BaseModel):
    message: str


def read_request(snapshot: tpf.ObjectSnapshot) -> Request:
    return Request.model_validate_json(snapshot.text or "")


def greet(request: Request) -> Greeting:
    return Greeting(message=f"Hello, {request.name}!")
