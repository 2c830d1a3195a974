"""The CLI configuration of a deploy's engine: the bundled providers, and the user's logins."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from dunnage import disk
from dunnage.events import Warned
from dunnage.process.environment import credentials_in
from dunnage.protocol.steps import Run
from dunnage.sources.cli_config import CliConfig, read_cli_config, token_variable


def configure_engine(
    run: Run, engine: str, named: Mapping[str, str], *, mirror: Path, file: Path
) -> dict[str, str]:
    """Write the configuration to `file`, and return the variables that go with it.

    That file hides all of the user's own, so their logins are handed on. Tokens travel as
    variables, which keeps them off the disk. `named` is the component's environment.
    """
    environment = {**run.ambient, **named}
    config = read_cli_config(engine, environment)
    for warning in config.warnings:
        run.emit(Warned(problem=warning))
    data = "".join(f"{line}\n" for line in _blocks(config, mirror)).encode()
    if not file.exists() or file.read_bytes() != data:
        disk.write_private(file, data, durable=False)
    variables = {token_variable(host): token for host, token in config.tokens.items()}
    run.redactor.add(*credentials_in(variables))
    if config.helper and (plugins := environment.get("XDG_DATA_HOME")):
        variables["XDG_DATA_HOME"] = plugins  # OpenTofu looks for the helper there too
    return variables | {"TF_CLI_CONFIG_FILE": str(file)}


def _blocks(config: CliConfig, mirror: Path) -> list[str]:
    blocks = [
        f"provider_installation {{\n  filesystem_mirror {{\n    path = {_text(mirror)}\n  }}\n}}"
    ]
    if helper := config.helper:
        arguments = ", ".join(map(_text, helper.arguments))
        blocks.append(f"credentials_helper {_text(helper.name)} {{ args = [{arguments}] }}")
    for host, services in config.services.items():
        # Only `login` uses a service that is not a URL.
        urls = (f"{_text(k)} = {_text(v)}" for k, v in services.items() if isinstance(v, str))
        blocks.append(f"host {_text(host)} {{ services = {{ {', '.join(urls)} }} }}")
    return blocks


def _text(value: object) -> str:
    """Quote for HCL 1, which takes the text after `${` as it is unless the `$` is escaped."""
    return json.dumps(str(value), ensure_ascii=False).replace("${", "\\u0024{")
