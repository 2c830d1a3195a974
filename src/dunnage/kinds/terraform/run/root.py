"""A packed root module with the settings and inputs of one step."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from pydantic import ValidationError

from dunnage import limits
from dunnage.archive.manifest import Carried
from dunnage.definition.resolve import as_text
from dunnage.errors import DunnageError, Location, blaming
from dunnage.hcl.literals import parse_literal
from dunnage.hcl.zarf_tokens import substitute
from dunnage.kinds.terraform.generate import RenderedFile, generate
from dunnage.kinds.terraform.packed import PackedRoot
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.kinds.terraform.var_file_choices import chosen
from dunnage.process.environment import backend_credentials, closed_environment
from dunnage.process.redaction import MASK, Redactor
from dunnage.protocol import secret_env
from dunnage.state.records import Desired, NodeRecord, Output, digest_of

COMPUTED_BACKEND = "computed backend"
"""The fact that holds `Root.computed_backend`."""


def parse_structure(text: str) -> Any:
    """A list or map in JSON or HCL. Anything else is a ValueError."""
    try:
        parsed = limits.load_json(text, "the value", limits.MAX_DEPTH)
    except ValueError:
        parsed = parse_literal(text)
    if not isinstance(parsed, list | dict | None):
        raise ValueError("not a list or a map")
    return parsed


class Root:
    key = "terraform"
    """Of its block in the definition."""

    def __init__(self, desired: Desired) -> None:
        self.desired = desired
        self.packed = PackedRoot.model_validate(desired.packed.data)
        written = dict(desired.settings)
        self._to_generate = written.pop("generate", ())
        self.references = secret_env.references_in(written)
        written.pop(secret_env.KEY, None)
        self.from_secrets: dict[str, str] = {}
        """The values of `references`, once an engine is to run."""
        self.computed_backend: dict[str, Any] = {}
        """The backend's settings that come from variables, once the module is staged."""
        self._env = written["env"] = {
            name: "" if value is None else as_text(value)
            for name, value in written.get("env", {}).items()
        }
        for name in (name for name, text in self._env.items() if "\0" in text):
            raise DunnageError(
                f"{name} holds a NUL, which no environment variable can",
                remedy="Give it through `inputs`, or in base64.",
                location=self.locate(f"{self.key}.env.{name}"),
            )
        entries = written.get("varFiles", ())
        written["varFiles"] = [each for each in entries if each is not None]
        try:
            self.settings = TerraformSettings.model_validate(written)
        except ValidationError as error:
            key = str(error.errors()[0]["loc"][0])
            raise DunnageError(
                f"a reference gives {self.key}.{key} a value of the wrong type",
                remedy="Refer to a text, or to one element of the list or map.",
                location=self.locate(f"{self.key}.{key}"),
            ) from error
        if self.packed.var_file_choices:
            self._choose_var_files(entries)

    def _choose_var_files(self, entries: Sequence[Any]) -> None:
        """Take the files that the references name. One that is not known yet may be any."""
        paths, assigned = [], set(self.packed.assigned)
        for index, choices in enumerate(self.packed.var_file_choices):
            files = list(choices.values())
            if entries[index] is not None:
                with blaming(self.locate(f"{self.key}.varFiles.{index}")):
                    files = [chosen(as_text(entries[index]), choices)]
                paths.append(files[0].path)
            assigned.update(name for each in files for name in each.assigned)
        update = {"var_files": tuple(paths), "assigned": tuple(sorted(assigned))}
        self.packed = self.packed.model_copy(update=update)

    @classmethod
    def recorded(cls, record: NodeRecord) -> Self:
        root = cls(record.desired)
        root.computed_backend = record.facts.get(COMPUTED_BACKEND, {})
        return root

    def locate(self, key: str) -> Location | None:
        return self.desired.locations.get(key)

    def carried(self, role: str) -> list[Carried]:
        return [each for each in self.desired.packed.carried if each.role == role]

    def environment(self, ambient: Mapping[str, str]) -> dict[str, str]:
        passed = (*self.settings.pass_env, *self.desired.pass_env)
        environment = closed_environment(ambient, passed)
        if cluster := self.desired.cluster:  # it takes the place of any that the shell names
            environment = {k: v for k, v in environment.items() if not k.startswith("KUBE_")}
            environment |= dict.fromkeys(("KUBECONFIG", "KUBE_CONFIG_PATH"), cluster.kubeconfig[0])
        return environment | self._env | dict.fromkeys(self.references, MASK) | self.from_secrets

    def learn(self, from_secrets: Mapping[str, str]) -> None:
        self.from_secrets = dict(from_secrets)
        self.secrets.extend(from_secrets.values())
        for name in filter(self.takes_structure, self.packed.variables):
            with suppress(KeyError, ValueError):
                self.secrets.append(parse_structure(from_secrets[f"TF_VAR_{name}"]))

    def takes_structure(self, variable: str) -> bool:
        declared = self.packed.variables[variable].type
        return declared.startswith(("list", "set", "tuple", "map", "object"))

    @cached_property
    def secrets(self) -> list[Any]:
        """Secret text that is read as a list or a map makes each of its parts a secret."""
        desired = self.desired
        backend = self.settings.backend
        secrets = [*desired.secrets, *backend_credentials(backend.config if backend else {})]
        for name in filter(self.takes_structure, self.packed.variables):
            variable = desired.variables.get(name.upper())
            text = desired.inputs.get(name, variable and variable.value)
            if isinstance(text, str) and text in desired.secrets:
                with suppress(ValueError):
                    secrets.append(parse_structure(text))
        return secrets

    def outputs(self, found: Mapping[str, Output]) -> dict[str, Output]:
        """Every declared output, null ones included. An output that holds a secret is sensitive."""
        given = Redactor(self.secrets)
        return {
            name: Output(value=each.value, sensitive=each.sensitive or given.reveals(each.value))
            for name, each in {**dict.fromkeys(self.packed.outputs, Output()), **found}.items()
        }

    @cached_property
    def generated(self) -> list[RenderedFile]:
        return generate(self._to_generate, self.desired.locations)

    @cached_property
    def token_values(self) -> dict[str, str]:
        desired = self.desired
        values = {f"ZARF_CONST_{name}": each.value for name, each in desired.constants.items()}
        values |= {f"ZARF_VAR_{name}": each.value for name, each in desired.variables.items()}
        values |= {f"ZARF_VAR_{name.upper()}": as_text(v) for name, v in desired.inputs.items()}
        return {token: values[token] for token in self.packed.tokens if token in values}

    @property
    def workspace_name(self) -> str:
        return self.settings.workspace or "default"

    @property
    def backend_type(self) -> str:
        supplied, declared = self.settings.backend, self.packed.backend
        return (supplied and supplied.type) or (declared.type if declared else "local")

    @property
    def overrides_backend(self) -> bool:
        return self.backend_type != (self.packed.backend.type if self.packed.backend else "local")

    @cached_property
    def backend_config(self) -> dict[str, object]:
        """The backend's settings in the files. The environment may add to them."""
        config: dict[str, object] = {}
        if self.packed.backend and not self.overrides_backend:
            text = json.dumps(self.packed.backend.config)
            marks = {mark: value for each in self.generated for mark, value in each.marks.items()}
            config = json.loads(substitute(text, self.token_values | marks, json=True))
            config |= self.computed_backend
        return config | (self.settings.backend.config if self.settings.backend else {})

    @cached_property
    def kept_path(self) -> str | None:
        """Where the engine writes state that dunnage keeps. None under the user's own backend."""
        if self.backend_type != "local":
            return None
        if self.workspace_name == "default":
            path = str(self.backend_config.get("path") or "terraform.tfstate")
        else:
            folder = self.backend_config.get("workspace_dir") or "terraform.tfstate.d"
            path = f"{folder}/{self.workspace_name}/terraform.tfstate"
        return None if posixpath.isabs(path) else posixpath.normpath(path)

    @property
    def state_home(self) -> str | None:
        """Equal for two versions that keep their state in one place. None means the store."""
        return None if self.kept_path else digest_of([self.backend_type, self.backend_config])

    @property
    def state_home_name(self) -> str:
        return "dunnage's store" if self.kept_path else f"the {self.backend_type} backend"
