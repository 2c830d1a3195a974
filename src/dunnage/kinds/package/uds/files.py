"""The schemas of `uds-bundle.yaml` and `uds-config.yaml`, as their documentation gives them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from dunnage import disk, limits
from dunnage.definition.blocks import Settings, Text, matching
from dunnage.definition.document import KeyPath, parse_document
from dunnage.definition.references import with_part
from dunnage.definition.scalars import is_respelled, read_unquoted
from dunnage.definition.schema import dotted, validate
from dunnage.errors import DunnageError, Problem, raise_errors


def variable_name(text: str) -> str:
    return text.upper().replace("-", "_")


_Name = Annotated[
    Text,
    AfterValidator(variable_name),
    matching(r"[A-Z0-9_]+", "a variable's name has letters, digits and underscores"),
]


class _Block(Settings):
    """Unknown keys are kept, so that each can be reported as left out."""

    model_config = ConfigDict(extra="allow")


class ChartValue(_Block):
    path: Text
    value: Any = None


class ChartVariable(_Block):
    name: _Name
    path: Text
    description: Text = ""
    default: Any = None
    type: Literal["raw", "file"] = "raw"
    sensitive: bool = False


class ChartOverrides(_Block):
    namespace: Text = ""
    values_files: tuple[Text, ...] = ()
    values: tuple[ChartValue, ...] = ()
    variables: tuple[ChartVariable, ...] = ()


class Export(_Block):
    name: _Name
    description: Text = ""


class Import(Export):
    package: Text


class BundledPackage(_Block):
    name: Text
    description: Text = ""
    repository: Text = ""
    path: Text = ""
    ref: Text = ""
    flavor: Text = ""
    namespace: Text = ""
    timeout: Text = ""
    optional_components: tuple[Text, ...] = ()
    public_key: Text = ""
    keyless_verification: dict[str, Any] = {}
    imports: tuple[Import, ...] = ()
    exports: tuple[Export, ...] = ()
    overrides: dict[str, dict[str, ChartOverrides | None] | None] = {}

    def charts(self) -> Iterator[tuple[str, str, ChartOverrides]]:
        """The overrides that are not empty, each with the names of its component and chart."""
        for component, charts in self.overrides.items():
            yield from ((component, name, each) for name, each in (charts or {}).items() if each)


class BundleMetadata(_Block):
    name: Text
    description: Text = ""
    version: Text = ""
    url: Text = ""
    uncompressed: bool = False
    architecture: Text = ""
    authors: Text = ""
    documentation: Text = ""
    source: Text = ""
    vendor: Text = ""


class Bundle(_Block):
    kind: Literal["UDSBundle"]
    metadata: BundleMetadata
    packages: Annotated[tuple[BundledPackage, ...], Field(min_length=1)]


class Config(_Block):
    options: dict[str, Any] = {}
    shared: dict[str, Any] = {}
    variables: dict[str, dict[str, Any] | None] = {}


Model = TypeVar("Model", Bundle, Config)


def read_file(path: Path, model: type[Model], notes: list[str]) -> Model:
    """Read and check a file, and add to `notes` what it has that will not be carried over."""
    text = disk.read_text(path, shown_as=str(path), most=limits.MAX_SOURCE)
    try:
        document = parse_document(text, str(path))
        data = {} if document.data is None else document.data
        for at in sorted(filter(_is_in_a_value, document.numbers_as_text), key=str):
            data = with_part(data, at, _as_number)
        found, problems = validate(model, data, document, (), {})
        raise_errors(problems)
    except DunnageError as error:
        raise DunnageError.of(map(_without_its_line, error.problems)) from None
    for at in _unknown_keys(found, ()):
        notes.append(f"{dotted(at)} in {path.name} is left out, as dunnage does not know that key.")
    result: Model = found
    return result


def _is_in_a_value(path: KeyPath) -> bool:
    return path[0] in ("shared", "variables") or path[7:8] in (("value",), ("default",))


def _as_number(text: str) -> Any:
    """A file mode such as `0644` is a number. `1.10` stays text, so that it keeps its zero."""
    return text if is_respelled(text) else read_unquoted(text)


def _without_its_line(problem: Problem) -> Problem:
    """These files may hold secrets, so no error quotes them."""
    return replace(problem, location=problem.location and replace(problem.location, text=None))


def _unknown_keys(data: Any, path: KeyPath) -> Iterator[KeyPath]:
    if isinstance(data, BaseModel):
        yield from ((*path, key) for key in data.model_extra or ())
        fields = type(data).model_fields.items()
        data = {field.alias: getattr(data, name) for name, field in fields}
    if isinstance(data, dict | tuple):
        for key, each in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _unknown_keys(each, (*path, key))
