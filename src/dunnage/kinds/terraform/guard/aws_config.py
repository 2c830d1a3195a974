"""AWS's shared config and credentials files, read as the SDK for Go reads them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from dunnage.kinds.terraform.guard.configuration import Configuration, SettingValue, read_text

Section = dict[str, SettingValue]
"""A nested setting is named after its parent, as in `sts.endpoint_url`."""

_HEADER = re.compile(r"\[([^#;]*)\]\s*([#;].*)?")
_COMMENT = re.compile(r"[ \t][#;].*")
# A later file cannot add these to a profile that an earlier file has.
_NOT_MERGED = ("endpoint_url", "services", "ignore_configured_endpoint_urls", "aws_account_id")


@dataclass(frozen=True)
class Profile:
    settings: Section
    services: Section
    """The `[services NAME]` section that it names."""


def read_profile(config: Configuration, name: str) -> Profile:
    """Later files win, and credentials files come last."""
    in_config = _read_files(config, "config", "AWS_CONFIG_FILE")
    credentials = _read_files(config, "credentials", "AWS_SHARED_CREDENTIALS_FILE")
    unprefixed = in_config.get(name) if name == "default" else None
    merged = _merge(in_config.get(f"profile {name}", unprefixed), credentials.get(name, {}))
    settings = {key: each for key, each in merged.items() if each.text}
    named = settings.get("services")
    return Profile(settings, in_config.get(f"services {named.text}", {}) if named else {})


def unquoted(value: str) -> str:
    return value[1:-1] if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def _read_files(config: Configuration, kind: str, variable: str) -> dict[str, Section]:
    given = config.written(f"shared_{kind}_files", f"shared_{kind}_file")
    given = given or config.passed(variable) or SettingValue(f"~/.aws/{kind}", "")
    sections: dict[str, Section] = {}
    for path in (config.path(str(each)) for each in given.items or [given.text]):
        for title, section in _parse(read_text(path), config.shown(path)).items():
            sections[title] = _merge(sections.get(title), section)
    return sections


def _merge(earlier: Section | None, later: Section) -> Section:
    if earlier is None:
        return later
    return earlier | {key: each for key, each in later.items() if key not in _NOT_MERGED}


def _parse(text: str, source: str) -> dict[str, Section]:
    """An indented setting is nested only below one with no value. Bad lines are passed over."""
    sections: dict[str, Section] = {}
    section: Section = {}
    parent = ""
    for line in text.split("\n"):
        if header := _HEADER.fullmatch(line.strip()):
            section, parent = sections.setdefault(" ".join(header[1].split()), {}), ""
        elif setting := re.fullmatch(r"([ \t]*)([^#;=:\s][^=:]*)[=:](.*)", line.rstrip()):
            key = setting[2].strip().lower()
            if setting[1] and parent:  # here a comment is part of the value
                section[f"{parent}.{key}"] = SettingValue(unquoted(setting[3].strip()), source)
            else:
                value = unquoted(_COMMENT.sub("", setting[3]).strip())
                section[key], parent = SettingValue(value, source), "" if value else key
    return sections
