"""What an outer package changes in a nested package's chart: its namespace and values."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from dunnage.definition.document import KeyPath
from dunnage.definition.models import Settings, Text, VariableName, matching
from dunnage.kinds.helm.settings import Chart

PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_TOKEN = re.compile(r"###ZARF_VAR_(\w+?)###")
_KEY = r"((?:\\.|[^\\.\[\]=,])+)((?:\[\d{1,4}\])*)"


def split_path(path: str) -> KeyPath:
    """The keys and list indexes of a path, as `helm --set` reads it."""
    if not re.fullmatch(rf"{_KEY}(\.{_KEY})*", path):
        raise ValueError(rf"'{path}' is no path: write one like a.b[0].c, with \. for a key's dot")
    steps: list[str | int] = []
    for key, indexes in re.findall(_KEY, path):
        steps += [re.sub(r"\\(.)", r"\1", key), *map(int, re.findall(r"\d+", indexes))]
    return tuple(steps)


def typed_as_set(text: str) -> Any:
    """What `helm --set` makes of a text: a boolean, null, a whole number, or else the text."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


def _is_path(path: str) -> str:
    split_path(path)
    return path


_Path = Annotated[Text, AfterValidator(_is_path)]
Namespace = Annotated[
    Text,
    matching(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?)?", "use lower-case letters, digits, hyphens"),
]


class OverrideValue(Settings):
    path: _Path
    r"""Where in the chart's values, as for `helm --set`: `a.b[0].c`, with `\.` for a key's dot."""
    value: Any = None
    """Tokens in it are replaced. So is `${NAME}`, if the component gives its package that variable.
    Null removes the chart's default."""


class OverrideVariable(Settings):
    name: VariableName
    """A variable that the component gives its package, by `inputs` or `inheritVariables`."""
    path: _Path
    """Where it goes in the chart's values."""
    default: Any = None
    """Used if the variable is not given. With neither, the path is left as it is."""
    type: Literal["auto", "string"] = "auto"
    """With `auto`, `true`, `false`, `null`, a whole number and a JSON list or map get their
    types, but a long sensitive number stays text. With `string`, all stay text."""


class ChartOverride(Settings):
    namespace: Namespace = ""
    """The release's namespace, over any other setting."""
    values_files: tuple[Text, ...] = ()
    """Files beside the definition, which `create` packs. Later ones win. Their texts are filled in
    like a `value`."""
    values: tuple[OverrideValue, ...] = ()
    """Fixed values, over those of the files."""
    variables: tuple[OverrideVariable, ...] = ()
    """Values that each deploy may give, over the fixed ones."""


class PackedOverride(ChartOverride):
    file_values: dict[str, Any] = {}
    """What its `valuesFiles` hold, merged."""

    def variables_read(self) -> set[str]:
        text = self.model_dump_json()
        named = (*PLACEHOLDER.findall(text), *_TOKEN.findall(text))
        return {*named, *(each.name for each in self.variables)}


class ChartPart(Chart):
    """A chart as it is planned and recorded."""

    override: PackedOverride = PackedOverride()


def overridden(chart: Chart, override: PackedOverride | None) -> Chart:
    if override is None:
        return chart
    return ChartPart.model_validate(chart.model_dump() | {"override": override})
