"""Types that are declared in the pipeline file, and how their large fields travel."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from tpf.model.section import Section
from tpf.pipeline.config.values import Count


class ReferenceableConfig(Section):
    """Lets a `string` or `bytes` field be kept in the repository."""

    ref_field: str
    """The optional `payload_ref` field beside it that points to the stored value."""


class FieldConfig(Section):
    """One field. `[name, type]` is short for `{name: ..., type: ...}`."""

    name: str
    """The attribute that steps see."""
    type: str | None = None
    """`string`, `bool`, `int32`, `int64`, `float32`, `float64`, `decimal`, `uuid`, `date`, `time`,
    `timestamp`, `duration`, `bytes`, `json`, `payload_ref`, or another declared type."""
    repeated: str | bool = False
    """Makes the field a list: the type of its elements, or `true` beside `type`."""
    optional: bool = False
    """Whether the field may be absent or null."""
    number: Count | None = None
    """The field's place among the others, unique in its type."""
    referenceable: ReferenceableConfig | None = None

    @model_validator(mode="before")
    @classmethod
    def _pair(cls, given: object) -> object:
        if not isinstance(given, list | tuple):
            return given
        if len(given) != 2:
            raise ValueError("expected [name, type]")
        return {"name": given[0], "type": given[1]}

    @model_validator(mode="after")
    def _one_type(self) -> Self:
        if (self.type is None) != isinstance(self.repeated, str):
            raise ValueError("give the field's type once, as type or as repeated")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        described = super().__get_pydantic_json_schema__(schema, handler)
        described.update(type=["object", "array"], items={"type": "string"}, minItems=2, maxItems=2)
        return described

    @property
    def element(self) -> str:
        """The name of the field's type, or of its elements'."""
        return self.type or str(self.repeated)


class FileOptions(Section):
    """Which references become files, and where returned files go."""

    max_bytes: Count | None = None
    """A limit on the files that are staged for one call, together, and on each returned file."""
    target: str | None = None
    """The target that returned files are published to."""
    key: str = Field("{fileName}", min_length=1)
    """The key template of a returned file. Takes `{fileName}`, `{sourceKey}`, `{sourceStem}`,
    `{executionId}` and `{date}`."""
    fields: tuple[str, ...] = ()
    """For a class: the record's fields, in the order of its constructor."""
    materialize_fields: tuple[str, ...] | None = None
    """The `payload_ref` fields that the step gets as files. Unset: all."""
    publish_fields: tuple[str, ...] | None = None
    """The `payload_ref` fields that the step returns as files. Unset: all that are not carried."""
    carry_fields: tuple[str, ...] = ()
    """Fields that are copied from the step's input to its output."""


class FileMapping(Section):
    """Lets steps see files where the record holds references."""

    type: str
    """`pathlib.Path`, or the import path of a class with `Path` fields."""
    options: FileOptions = Field(default_factory=FileOptions)


class MappingsConfig(Section):
    """Other forms in which steps may see the type."""

    file: FileMapping | None = None


class TypeConfig(Section):
    """A record, or a union of records. It needs no Python class."""

    fields: tuple[FieldConfig, ...] = ()
    variants: dict[str, str] = Field(default_factory=dict)
    """For a union: the tag of each variant, and its type."""
    mappings: MappingsConfig = Field(default_factory=MappingsConfig)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if bool(self.fields) == bool(self.variants):
            raise ValueError("set either fields or variants")
        if self.variants and self.mappings.file:
            raise ValueError("only a record with fields can have mappings")
        return self


class AspectConfig(Section):
    """Moves fields of a message to or from the repository, around steps."""

    name: str
    """Names the aspect in messages."""
    enabled: bool = True
    """Whether the aspect applies."""
    scope: Literal["STEPS", "GLOBAL"] = "STEPS"
    """The steps in `targetSteps`, or every step that takes or gives the message."""
    position: Literal["BEFORE_STEP", "AFTER_STEP"]
    """Whether it acts on what enters the step or on what leaves it."""
    target_steps: tuple[str, ...] = ()
    """The names of the steps."""
    action: Literal["reference", "dereference"]
    """Store the value and clear the field, or load it back."""
    message: str
    """The type whose fields are moved."""
    fields: tuple[str, ...] = Field(min_length=1)
    """Its `referenceable` fields."""

    @model_validator(mode="after")
    def _scope_fits(self) -> Self:
        if (self.scope == "STEPS") != bool(self.target_steps):
            raise ValueError("set either targetSteps or scope: GLOBAL")
        return self


class MaterializationConfig(Section):
    """Keeps large fields out of the database."""

    aspects: tuple[AspectConfig, ...] = ()
