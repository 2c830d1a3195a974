"""The real values behind placeholders. They live in this process, for one command."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dunnage import disk, host, limits
from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.models import Variable
from dunnage.definition.placeholders import Placeholder, fill, holds_placeholder
from dunnage.definition.value_types import typed
from dunnage.definition.variables import VariableValue
from dunnage.errors import DunnageError
from dunnage.packager.request import DeployRequest
from dunnage.state.records import NodeRecord, Output

if TYPE_CHECKING:
    from dunnage.deployment.ephemeral.trace import Traced
    from dunnage.deployment.session import Session

DEFAULT, WRITTEN = "default", "written"
"""How a packed value's key starts: one that --set may replace, and one that it may not."""
_ABSENT: Any = object()
_SHORTEST_SECRET = 6


class MissingValue(DunnageError):
    """A value that is never stored, and that this command was not given."""


class EphemeralValues:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._known: dict[tuple[Any, ...], Any] = {}
        self._files: dict[str, str] = {}
        self._outputs: dict[tuple[str, str], dict[str, Output]] = {}
        self._reading: dict[tuple[str, str], threading.RLock] = {}
        self._declined: set[str] = set()
        self.masks: list[Any] = []
        """Secrets that no record holds, for every step's redactor."""
        self.set_by: dict[str, Traced] = {}
        """By slot, what is ephemeral among the variables and values that a node may set."""
        self.written: set[str] = set()
        """The nodes and components whose definition spells out an ephemeral value."""
        self.resolve_again: Callable[[NodeRecord], None] | None = None
        """Learns the packed values of a record, from the package that made it."""
        self.read_other: Callable[[str, str], dict[str, Output]] | None = None
        """Reads the outputs of a slot of another deployment from its state."""

    def learn(self, placeholder: Placeholder, value: Any) -> None:
        """Remember a value from the package, unless --set gives one."""
        if placeholder.key[0] == WRITTEN or placeholder.name not in self._variables:
            self.replace(placeholder, value)

    def replace(self, placeholder: Placeholder, value: Any) -> None:
        self._known[placeholder.origin, placeholder.key] = value

    def learn_variable(
        self, placeholder: Placeholder, variable: VariableValue, typed: str | None
    ) -> None:
        is_top = placeholder.key[-1] == placeholder.name
        if is_top and self._variables.get(placeholder.name, typed) != typed:
            return
        if variable.path:
            self._files[variable.path] = variable.value
        self.replace(placeholder, variable.path or variable.value)

    def learn_outputs(self, slot: str, outputs: dict[str, Output]) -> None:
        self._outputs[self._session.name, slot] = outputs

    def mask(self, *secrets: Any) -> None:
        self.masks += [each for each in secrets if each not in self.masks]

    def reveal(self, data: Any, record: NodeRecord | None = None) -> Any:
        """Fill in the placeholders of plain data. Prompt for a missing value, or raise."""
        return fill(data, lambda each: self.value_of(each, record))

    def outputs_of(self, record: NodeRecord) -> dict[str, Output]:
        """A record's outputs, with those that only its state holds."""
        return {
            name: each.model_copy(update={"value": self.reveal(each.value)})
            for name, each in record.outputs.items()
        }

    def is_available(self, placeholder: Placeholder) -> bool:
        """Whether its value can be had without a prompt or an engine."""
        if placeholder.origin == "output":
            return placeholder.key[2] in self._outputs.get(_producer(placeholder), ())
        known = self._known.get((placeholder.origin, placeholder.key), _ABSENT)
        if known is _ABSENT:
            return placeholder.key[0] != WRITTEN and self._is_given(placeholder)
        return not holds_placeholder(known)

    def value_of(self, placeholder: Placeholder, record: NodeRecord | None = None) -> Any:
        value = self.given_text(placeholder, record)
        if placeholder.is_file and value:
            path = str(host.typed_path(value).absolute())
            if path not in self._files:
                shown = f"the file of {placeholder.name}"
                self._files[path] = disk.read_text(Path(path), shown_as=shown)
            value = self._files[path]
        if placeholder.path and isinstance(value, str):
            with suppress(ValueError):
                value = limits.load_json(value, placeholder.name, limits.MAX_DEPTH)
        if (value := part_at(value, placeholder.path, _ABSENT)) is _ABSENT:
            part = ".".join(map(str, placeholder.path))
            raise DunnageError(
                f"a reference takes '{part}' of {placeholder.name}, which has no such part",
                remedy="Check the shape of the value.",
            )
        if isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
            self.mask(value)
        return value

    def given_text(self, placeholder: Placeholder, record: NodeRecord | None = None) -> Any:
        """The whole value as it was given, which for a file is its path."""
        if placeholder.origin == "output":
            return self._output(placeholder)
        key = placeholder.origin, placeholder.key
        is_replaced = placeholder.key[0] != WRITTEN and self._is_given(placeholder)
        is_packed = placeholder.origin == "package" and not is_replaced
        if key not in self._known and is_packed and record and self.resolve_again:
            with suppress(DunnageError):  # only the machine that deployed it has the package
                self.resolve_again(record)
        if key not in self._known:
            self._session.scheduler.in_turn(lambda: self._obtain(placeholder))
        return self.reveal(self._known[key], record)

    def read_outputs(self, slot: str) -> dict[str, Output]:
        """Have the engine read a node's outputs from its state."""
        session = self._session
        if slot not in session.ledger.nodes:
            return {}
        step = session.steps.recorded("read-outputs", session.ledger.nodes[slot])
        applied = session.steps.run_or_raise(step).applied
        return (applied and applied.outputs) or {}

    def _output(self, placeholder: Placeholder) -> Any:
        producer, name = _producer(placeholder), str(placeholder.key[2])
        if producer not in self._outputs and self._is_given(placeholder):
            return self._given(placeholder)
        with self._reading.setdefault(producer, threading.RLock()):
            if producer not in self._outputs:
                if producer[0] == self._session.name or not self.read_other:
                    self._outputs[producer] = self.read_outputs(producer[1])
                else:
                    self._outputs[producer] = self.read_other(*producer)
        if name in self._outputs[producer]:
            return self._outputs[producer][name].value
        raise MissingValue(
            f"the output {name} of {'/'.join(producer)} is no longer in its state",
            detail="It came from encrypted state, so no record holds it.",
            remedy=f"Give its value with `--set {placeholder.name}=…`.",
        )

    def _obtain(self, placeholder: Placeholder) -> None:
        name, ask = placeholder.name, self._session.settings.inputs.ask_variable
        if (placeholder.origin, placeholder.key) in self._known:
            return  # another step was first
        if not self._is_given(placeholder) and ask and name not in self._declined:
            why = "It is never stored, so each command needs it again."
            variable = Variable.model_construct(name=name, sensitive=True, description=why)
            if (answer := ask(variable)) is None:
                self._declined.add(name)
            else:
                self._variables[name] = answer
        if not self._is_given(placeholder):
            path = ".".join(map(str, placeholder.key))
            values = f", or with `--set-values {path}=…` or --values" * (
                placeholder.origin == "values"
            )
            raise MissingValue(
                f"{name} has no value, and dunnage never stores it",
                remedy=f"Give it with `--set {name}=…`, --set-file or --set-env{values}, or export "
                f"ZARF_VAR_{name}.",
            )
        self.replace(placeholder, self._given(placeholder))

    def _is_given(self, placeholder: Placeholder) -> bool:
        return self._given(placeholder) is not _ABSENT

    def _given(self, placeholder: Placeholder) -> Any:
        if placeholder.origin == "values":
            found = part_at(self._values, placeholder.key, _ABSENT)
            if found is not _ABSENT:
                return found
        if placeholder.name in self._variables:
            return self._variables[placeholder.name]
        names = [f"ZARF_VAR_{placeholder.name}"]
        # The engine's own spelling counts only where it cannot replace what the package says.
        if placeholder.engine_name and placeholder.origin != "package":
            names.append(f"TF_VAR_{placeholder.engine_name}")
        return next((os.environ[each] for each in names if each in os.environ), _ABSENT)

    @cached_property
    def _variables(self) -> dict[str, str]:
        return {n.upper(): text for n, text in self._session.settings.inputs.variables.items()}

    @cached_property
    def _values(self) -> dict[str, Any]:
        """The values from this command's --values and --set-values."""
        inputs = self._session.settings.inputs
        given = DeployRequest.of({"values": inputs.values, "set_values": inputs.set_values})
        # They go to Terraform, which makes a number of text, but cannot bring back a spelling.
        return typed(given.values, None, lambda _: {"string"})


def _producer(placeholder: Placeholder) -> tuple[str, str]:
    return str(placeholder.key[0]), str(placeholder.key[1])
