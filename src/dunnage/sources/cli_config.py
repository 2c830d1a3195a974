"""The engine's CLI configuration: its tokens, its credentials helper and its `host` blocks."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage import disk, host
from dunnage.errors import DunnageError, Location, Problem
from dunnage.process.capture import capture
from dunnage.sources import hcl1
from dunnage.sources.versions import Version

_TOKEN_PREFIX = "TF_TOKEN_"


@dataclass(frozen=True)
class CredentialsHelper:
    name: str
    program: Path
    arguments: tuple[str, ...] = field(repr=False)

    def token_for(self, host_name: str) -> str | None:
        done = capture([self.program, *self.arguments, "get", host_name], env=os.environ)
        with suppress(ValueError, AttributeError):
            if done.code == 0:
                token = json.loads(done.stdout).get("token")
                return token if isinstance(token, str) else None
        fault = "failed" if done.code else "gave no JSON object"
        raise DunnageError(
            f"the credentials helper {self.name} {fault} for {host_name}",
            detail=done.stderr.strip(),
            remedy=f"Log in to it, or set {token_variable(host_name)}.",
        )


@dataclass
class CliConfig:
    """What one engine would read in one environment. Hosts are spelled as `hostname` gives them."""

    tokens: dict[str, str] = field(default_factory=dict, repr=False)
    services: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By host, what replaces its `/.well-known/terraform.json`."""
    helper: CredentialsHelper | None = None
    """It is asked about the hosts that have no token."""
    warnings: list[Problem] = field(default_factory=list)


def read_cli_config(engine: str, environment: Mapping[str, str]) -> CliConfig:
    """Later files win, and `TF_TOKEN_*` beats them all. As in the engine, a bad file warns."""
    config = CliConfig()
    for path in _files(engine, environment):
        try:
            document = hcl1.parse(disk.decode(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, ValueError) as error:
            config.warnings.append(_unreadable(path, error))
            continue
        for name, block in _blocks(document, "credentials"):
            if isinstance(token := block.get("token"), str) and _is_sound(name, token):
                config.tokens[hostname(name)] = token.strip()
        for name, block in _blocks(document, "host"):
            config.services[hostname(name)] = _merged(block.get("services"))
        for name, block in _blocks(document, "credentials_helper"):
            arguments = block["args"] if isinstance(block.get("args"), list) else ()
            if program := _find_helper(name, engine, environment):
                config.helper = CredentialsHelper(name, program, tuple(map(str, arguments)))
    for variable, token in environment.items():
        if variable.startswith(_TOKEN_PREFIX):
            name = variable.removeprefix(_TOKEN_PREFIX).replace("__", "-").replace("_", ".")
            config.tokens[hostname(name)] = token.strip()
    return config


def hostname(written: str) -> str:
    """Spell a host as the engines compare it: in lower-case ASCII, without the default port."""
    name, colon, port = written.lower().removesuffix(":443").partition(":")
    with suppress(UnicodeError):
        name = name.encode("idna").decode()
    return name + colon + port


def token_variable(name: str) -> str:
    return _TOKEN_PREFIX + name.replace("-", "__").replace(".", "_")


def _is_sound(name: str, token: str) -> bool:
    """Whether a login can be a variable. One that cannot would suit no request either."""
    return "=" not in name and (name + token.strip()).isprintable()


def _unreadable(path: Path, error: OSError | ValueError) -> Problem:
    return Problem(
        f"cannot read the engine's CLI configuration: {getattr(error, 'strerror', error)}",
        "The logins in this file are not used.",
        "Correct the file.",
        Location(str(path)),
        "warning",
    )


def _blocks(document: dict[str, Any], kind: str) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((label, _merged(body)) for label, body in _merged(document.get(kind)).items())


def _merged(value: Any) -> dict[str, Any]:
    """JSON may write an object as a list of objects."""
    objects = value if isinstance(value, list) else [value]
    return {key: item for each in objects if isinstance(each, dict) for key, item in each.items()}


def _files(engine: str, environment: Mapping[str, str]) -> list[Path]:
    if named := environment.get("TF_CLI_CONFIG_FILE") or environment.get("TERRAFORM_CONFIG"):
        return [Path(named)]  # which also hides what `login` saved
    directory = _directory(environment)
    commands = ("tofu", "terraform") if engine == "opentofu" else ("terraform",)
    pattern = "{}.rc" if sys.platform == "win32" else ".{}rc"
    main = [directory.with_name(pattern.format(command)) for command in commands]
    if engine == "opentofu" and (settings := environment.get("XDG_CONFIG_HOME")):
        main.append(Path(settings, "opentofu", "tofurc"))
        directory = directory if disk.exists(directory) else Path(settings, "opentofu")
    more = (each for each in _listing(directory) if each.name.endswith((".tfrc", ".tfrc.json")))
    return [next(filter(disk.exists, main), main[0]), *more]


def _directory(environment: Mapping[str, str]) -> Path:
    if sys.platform == "win32":
        return Path(environment.get("APPDATA", ""), "terraform.d")
    return Path(environment.get("HOME") or host.typed_path("~"), ".terraform.d")


def _find_helper(name: str, engine: str, environment: Mapping[str, str]) -> Path | None:
    """Return the newest version of the helper. The engines ignore one that is not installed."""
    homes = [_directory(environment)]
    if engine == "opentofu" and (data := environment.get("XDG_DATA_HOME")):
        homes.append(Path(data, "opentofu"))
    pattern = re.compile(rf"terraform-credentials-{re.escape(name)}(?:_v(.+?)(?:_x.*?)?)?(\.exe)?")
    found = [
        (Version.parse(match[1] or "") or Version((0, 0, 0)), path)
        for home in homes
        for inner in ("", host.this_platform().replace("/", "_"))
        for path in _listing(home / "plugins" / inner)
        if (match := pattern.fullmatch(path.name.lower())) and path.is_file()
    ]
    return max(found, key=lambda each: each[0])[1] if found else None


def _listing(directory: Path) -> list[Path]:
    try:
        return sorted(directory.iterdir())
    except OSError:
        return []
