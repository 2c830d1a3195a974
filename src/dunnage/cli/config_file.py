"""Finding and reading `zarf-config`."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.definition.document import KeyPath, parse_document
from dunnage.definition.values import kept_as_text
from dunnage.definition.yaml_reader import slip_near
from dunnage.errors import DunnageError, Location, Problem

_FORMATS = (".toml", ".yaml", ".yml")
_BLOCKS = (("runner",),)
"""Kept whole, as the definition has them."""
_OTHER_FORMATS = (".json", ".ini", ".properties", ".props", ".prop", ".hcl", ".tfvars", ".env")


class _Digits(str):
    """A TOML number as it was typed, where Zarf would spell it anew: 1.10 as 1.1."""


@dataclass(frozen=True)
class ConfigSetting:
    value: Any
    origin: Location
    """A line of the file, or the name of an environment variable. Never the line's text."""


@dataclass(frozen=True)
class ZarfConfig:
    file: Path | None = None
    settings: dict[str, ConfigSetting] = field(default_factory=dict)
    """By dotted key, in lower case."""
    warnings: tuple[Problem, ...] = ()

    def get(self, key: str) -> ConfigSetting | None:
        variable = f"ZARF_{key.upper().replace('.', '_')}"
        if text := os.environ.get(variable):
            return ConfigSetting(text, Location(variable))
        return self.settings.get(key)


def read_config(mappings: Collection[str]) -> ZarfConfig:
    """Read the first config file, in Zarf's order.

    `mappings` are the keys whose value is a mapping with the user's own names in it.
    """
    return _read(_find(), mappings)


def read_machine_config(mappings: Collection[str]) -> ZarfConfig:
    """Read the config file in `~/.zarf`, even if another comes first."""
    return _read(_machine_file(), mappings)


def _read(file: Path | None, mappings: Collection[str]) -> ZarfConfig:
    if file is None:
        return ZarfConfig()
    if file.suffix.lower() not in _FORMATS:
        raise DunnageError(
            f"dunnage reads Zarf's config only as TOML or YAML, and not {file}",
            remedy="Write it as zarf-config.toml or zarf-config.yaml.",
        )
    text = disk.read_text(file, shown_as=str(file), most=limits.MAX_SOURCE)
    settings: dict[str, ConfigSetting] = {}
    data, numbers = _parse(text, file)
    warnings = []
    for path, value in _leaves(data, ()):
        key = ".".join(path)
        place = Location(str(file), _line_of(text, path))
        whole = isinstance(value, float) and value.is_integer()  # Zarf spells 2.0 as 2
        if whole or path in numbers or isinstance(value, _Digits):
            warnings.append(kept_as_text(path, "a number", place))
        if holder := next((each for each in mappings if key.lower().startswith(f"{each}.")), None):
            entries = settings.setdefault(holder, ConfigSetting({}, place)).value
            if isinstance(entries, dict):
                entries[key[len(holder) + 1 :]] = value
        elif value is not None:
            settings[key.lower()] = ConfigSetting(value, place)
    return ZarfConfig(file, settings, tuple(warnings))


def _find() -> Path | None:
    if named := os.environ.get("ZARF_CONFIG"):
        if not Path(named).exists():
            raise DunnageError(
                f"ZARF_CONFIG names {named}, which does not exist", remedy="Correct or unset it."
            )
        return Path(named)
    return _file_in(Path()) or _machine_file()


def _machine_file() -> Path | None:
    return _file_in(Path(os.environ.get("HOME", "/")) / ".zarf")


def _file_in(folder: Path) -> Path | None:
    for suffix in (*_FORMATS, *_OTHER_FORMATS):
        if os.path.isfile(file := folder / f"zarf-config{suffix}"):  # noqa: PTH113 (may be barred)
            return file
    return None


def _parse(text: str, file: Path) -> tuple[dict[str, Any], set[KeyPath]]:
    """The data, and the keys of YAML's unquoted numbers that stay text."""
    try:
        if file.suffix.lower() == ".toml":
            return _toml(text, file), set()
        document = parse_document(text, str(file))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", place)
        raise DunnageError(
            f"this is not valid TOML: {cause}",
            remedy=(line and slip_near(text, int(line[1])))
            or "Check the quotes and brackets. Text needs quotes.",
            location=Location(str(file), int(line[1]) if line else None),
        ) from None
    except DunnageError as error:
        # The faulty line may hold a password.
        found = error.problems[0]
        location = Location(str(file), found.location.line if found.location else None)
        raise DunnageError(found.summary, remedy=found.remedy, location=location) from None
    if not isinstance(document.data, dict | None):
        raise DunnageError(
            "a config file must be a mapping of keys to values",
            remedy="Write lines such as 'log_level: info'.",
            location=Location(str(file)),
        )
    return document.data or {}, set(document.numbers_as_text)


def _decimal(text: str) -> float | _Digits:
    return float(text) if str(float(text)) == text else _Digits(text)


def _toml(text: str, file: Path) -> dict[str, Any]:
    # The library's work on one dotted key grows with the square of its length.
    part = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
    if re.search(rf"(?m)(?:^|[\[{{,])(?:{part}\.){{{limits.MAX_DEPTH}}}", text):
        raise limits.too_deep(str(file))
    try:
        data = tomllib.loads(text, parse_float=_decimal)
    except RecursionError:
        raise limits.too_deep(str(file)) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:
        raise limits.over_limit(str(file), "has a number with thousands of digits") from None
    limits.check_depth(data, str(file))
    return data


def _leaves(data: dict[str, Any], above: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in data.items():
        if isinstance(value, dict) and (*above, key) not in _BLOCKS:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _line_of(text: str, path: tuple[str, ...]) -> int | None:
    """TOML's reader keeps no places, so look for each part of the key after the one before."""
    position = 0
    for part in path:
        pattern = re.compile(rf"(?m)^[^#\n]*?(?<![\w-])({re.escape(part)})['\"]?\s*[.:=\]]")
        start = text.rfind("\n", 0, position) + 1
        if not (found := pattern.search(text, start)):
            return None
        position = found.end(1)
    return text.count("\n", 0, position) + 1
