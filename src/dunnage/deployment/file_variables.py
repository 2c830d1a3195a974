"""Variables of `type: file`, whose file an earlier part of the same deploy may write."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from dunnage import disk
from dunnage.definition.definition import Definition
from dunnage.definition.variables import VariableValue, declarations, invalid_variable
from dunnage.deployment.graph import Node
from dunnage.errors import DunnageError, Problem


class FileVariables:
    def __init__(
        self, selected: Iterable[Node], first: Mapping[str, VariableValue], *, as_zarf: bool
    ) -> None:
        """`first` has the variables that the deploy starts with."""
        self._first, self._as_zarf = first, as_zarf
        self._writers = [node for node in selected if node.part.fleeting]
        """The files and actions, which work on this machine."""
        self._at_start = {each.path: _stamp(each.path) for each in first.values() if each.path}

    def missing(self, definition: Definition, given: Collection[str]) -> Iterator[Problem]:
        """The files that are not there, unless they are defaults which the package may write."""
        for name, index, _ in declarations(definition, given):
            found = self._first.get(name)
            may_come = self._writers and name not in given
            if found and found.path and not (found.value or may_come or self._as_zarf):
                try:
                    _read(found)
                except DunnageError as error:
                    yield invalid_variable(definition, index, error)

    def for_node(
        self, node: Node, variables: Mapping[str, VariableValue], done: Collection[str]
    ) -> tuple[dict[str, VariableValue], dict[str, str]]:
        """The variables whose files have been written, and why any other is not known yet."""
        fresh, unknown = dict[str, VariableValue](), dict[str, str]()
        files = {name: (each, each.path) for name, each in variables.items() if each.path}
        earlier = self._before(node) if files else []
        coming = [each for each in earlier if each not in done]
        for name, (each, path) in files.items():
            if stamp := _stamp(path):
                # Otherwise a rollback keeps the text that its revision had.
                if coming != earlier and not (each.value and stamp == self._at_start.get(path)):
                    fresh[name] = each.model_copy(update={"value": _read(each)})
            elif coming and not each.value:
                unknown[name] = f"the file of {name} is not there until {coming[-1]} has run"
            elif not (each.value or self._as_zarf):  # Zarf fills in nothing, and warns
                unknown[name] = f"the file of {name} does not exist"
        return fresh, unknown

    def _before(self, node: Node) -> Sequence[str]:
        return [each.name for each in self._writers if each.position < node.position]


def _read(variable: VariableValue) -> str:
    path = Path(variable.path or "")
    # A secret given by mistake in place of its path must not be echoed.
    return disk.read_text(path, shown_as="its file" if variable.sensitive else str(path))


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
