"""What every part of the compiler needs to look things up in one pipeline file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, Secret, SecretBytes, SecretStr

from tpf.pipeline.annotations import attribute, mentioned
from tpf.pipeline.config.document import PipelineConfig
from tpf.pipeline.config.steps import StepConfig
from tpf.pipeline.declared import TypeBook
from tpf.pipeline.findings import Findings, Place, suggest
from tpf.pipeline.shapes import Shape
from tpf.pipeline.signatures import UNSTATED, Signature, read_signature
from tpf.pipeline.user_code import Folder, Unusable

MAPPER_METHODS = ("map", "process")


class Scope:
    """Lookups report their own failure, and then return None."""

    def __init__(self, config: PipelineConfig, findings: Findings, folder: Folder) -> None:
        self.config = config
        self.findings = findings
        self.folder = folder
        self.error = findings.error
        self.types = TypeBook(config, findings, folder)
        self._reported: set[tuple[Any, ...]] = set()
        self._learn_classes()
        self.types.build()

    def load(self, place: Place, path: str) -> Any:
        try:
            return self.folder.load(path)
        except Unusable as problem:
            self._report(place, problem)
            return None

    def signature(
        self, place: Place, path: str, methods: Sequence[str] = ("process",), arguments: int = 1
    ) -> Signature | None:
        try:
            return read_signature(
                path, self.folder.load(path), methods, arguments, self.types.built
            )
        except Unusable as problem:
            self._report(place, problem)
            return None

    def item_function(
        self, place: Place, path: str, item: Shape | None, methods: Sequence[str] = MAPPER_METHODS
    ) -> Signature | None:
        """A function of one item that must take every variant of `item`."""
        found = self.signature(place, path, methods)
        if found and (found.takes_stream or found.gives_stream):
            self.error(place, f"{path} works on a stream.", "Here it must take one item at a time.")
            return None
        if found and item:
            self.check_takes(place, path, found.takes[0], item)
        return found

    def check_takes(self, place: Place, who: str, annotation: Any, item: Shape) -> None:
        if annotation is not UNSTATED and (left := item.outside(self.shape(annotation)).variants):
            takes, given = self.shape(annotation).name, Shape(left).name
            self.error(place, f"{who} takes {takes}, but is given {given}.")

    def shape(self, annotation: Any) -> Shape:
        return Shape.of(annotation, self.types.tags)

    def named_shape(self, place: Place, text: str) -> Shape | None:
        try:
            return self.shape(self.types.resolve(text))
        except Unusable as problem:
            self._report(place, problem)
            return None

    def guess_output(self, step: StepConfig) -> Shape:
        """What a step that is not compiled yet seems to give. It reports nothing."""
        path = step.await_.transport.service if step.await_ else step.service
        with suppress(Unusable):
            if step.output:
                return self.shape(self.types.resolve(step.output))
            if path:
                found = self.folder.load(path)
                return self.shape(
                    read_signature(path, found, ["process"], 1, self.types.built).gives
                )
        return Shape(())

    def field(self, place: Place, name: str, item: Shape) -> str:
        """The attribute that `name` stands for in every variant that declares its fields."""
        found = set()
        for variant in item.variants:
            if variant.fields is None and variant.cls in (dict, object):
                found.add(name)
            elif own := attribute(variant.annotation, name):
                found.add(own)
            else:
                hint = suggest(name, variant.fields or ())
                self.error(place, f'{variant.name} has no field "{name}".', hint)
        if len(found) > 1:
            self.error(place, f'"{name}" is spelled in different ways in {item.name}.')
        return min(found, default=name)

    def check_storable(self, place: Place, item: Shape, why: str) -> None:
        """`why` completes "Payment cannot ..."."""
        for variant in item.leaves():
            for path, cls in mentioned(variant.annotation):
                holder = f'its field "{path}" is a {cls.__name__}' if path else "it is local"
                if issubclass(cls, PurePath):
                    hint = "Files are gone by then. Pass a tpf.PayloadRef, or the content."
                elif issubclass(cls, Secret | SecretStr | SecretBytes):
                    hint = "Secrets are never stored. Read it where it is used."
                else:
                    continue
                self.error(place, f"{variant.name} cannot {why}: {holder}.", hint)
            try:
                variant.prepare()
            except (PydanticUserError, PydanticUndefinedAnnotation, TypeError):
                hint = "Use a pydantic model or a dataclass whose fields JSON can carry."
                self.error(place, f"{variant.name} cannot {why}: it has no JSON form.", hint)

    def _report(self, place: Place, problem: Unusable) -> None:
        """A module that fails to import is reported once, not for each step in it."""
        if problem.args not in self._reported and not self.findings.is_damaged(place):
            self._reported.add(problem.args)
            self.error(place, *problem.args)

    def _learn_classes(self) -> None:
        """Runs before declared types are built, as a class of the same name takes their place."""
        unbuilt = dict.fromkeys(self.types.declared, Any)
        views = []
        for declared in self.types.declared.values():
            with suppress(Unusable):
                if declared.mappings.file:
                    views.append(self.folder.load(declared.mappings.file.type))
        for path, methods, arguments in _functions(self.config):
            with suppress(Unusable):
                found = read_signature(path, self.folder.load(path), methods, arguments, unbuilt)
                for annotation in (*found.takes, found.gives):
                    if annotation is not UNSTATED and annotation not in views:
                        self.types.learn(annotation)
        for path in _type_paths(self.config):
            with suppress(Unusable):
                self.types.learn(self.folder.load(path))


def _functions(config: PipelineConfig) -> Iterator[tuple[str, Sequence[str], int]]:
    paths = [config.input.emits.mapper]
    for step in config.steps:
        paths += [
            step.service,
            step.outbound_mapper,
            step.await_.transport.service if step.await_ else None,
        ]
        if step.await_ and step.await_.completion:
            yield step.await_.completion.projector, ("project", "process"), 2
    yield from ((path, ("process", "map"), 1) for path in paths if path)
    if config.output and config.output.consumes.mapper:
        yield config.output.consumes.mapper, ("group_key",), 1


def _type_paths(config: PipelineConfig) -> list[str]:
    names = [config.input.emits.type, config.output.consumes.type if config.output else None]
    for step in config.steps:
        names += [step.input, step.output, *step.accepts]
    return [name for name in names if name and "." in name]
