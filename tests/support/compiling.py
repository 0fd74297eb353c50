"""Compiles pipelines that a test writes out."""

import copy
import random
from textwrap import dedent

import pytest
from ruamel.yaml import YAML

from tpf.model.errors import ConfigError

PRELUDE = """\
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from pydantic import BaseModel, SecretStr

import tpf

class Payment(BaseModel):
    id: str
    source_key: str

class Approved(BaseModel):
    id: str

class Declined(BaseModel):
    id: str

class Result(BaseModel):
    id: str

Status = Approved | Declined

def parse(file: Path) -> Iterator[Payment]: ...
async def provider(payment: Payment, ctx: tpf.Context) -> Status: ...
def paid(status: Approved) -> Result: ...
def refused(status: Declined) -> Result: ...
def finalize(status: Status) -> Result: ...
"""


class Compiling:
    def __init__(self, folder):
        self.folder = folder

    def write(self, yaml, code="", folder="."):
        home = self.folder / folder
        home.mkdir(exist_ok=True)
        (home / "steps.py").write_text(PRELUDE + dedent(code))
        (home / "pipeline.yaml").write_text(dedent(yaml))
        return home / "pipeline.yaml"

    def plans(self, *files):
        from tpf.pipeline.compiler import compile_pipelines

        return compile_pipelines(files)

    def plan(self, yaml, code=""):
        return self.plans(self.write(yaml, code))[0]

    def problems(self, *files):
        with pytest.raises(ConfigError) as refused:
            self.plans(*files)
        return [f"{p.line}: {p.message} {p.suggestion}".strip() for p in refused.value.problems]

    def only_problem(self, yaml, code=""):
        [problem] = self.problems(self.write(yaml, code))
        return problem

    def refusals_after_damage(self, text, code="", *, rounds):
        """Whatever replaces a few values, the outcome is a plan or a list of problems."""
        yaml, chance = YAML(typ="safe"), random.Random(7)
        clean, file, refusals = yaml.load(text), self.write(text, code), 0
        junk = [
            None,
            "",
            "x",
            "steps.Payment",
            "steps.parse",
            0,
            True,
            [],
            ["x"],
            [[]],
            {},
            {"x": 1},
        ]
        for _ in range(rounds):
            data = copy.deepcopy(clean)
            for _ in range(chance.randint(1, 3)):
                *path, last = chance.choice(list(places(data))[1:])
                holder = data
                for key in path:
                    holder = holder[key]
                holder[last] = copy.deepcopy(chance.choice(junk))
            yaml.dump(data, file)
            try:
                self.plans(file)
            except ConfigError:
                refusals += 1
        return refusals


def places(value, place=()):
    yield place
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*place, key))


@pytest.fixture
def compiling(tmp_path):
    return Compiling(tmp_path)
