"""Which components of a package read a variable or the values."""

from __future__ import annotations

import gzip
import json
import re
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress

from dunnage import limits
from dunnage.lifecycle.rollout import Rollout
from dunnage.sources.binaries import Bytes, mapped

_BEFORE_A_VARIABLE = (b"ZARF_VAR_", b"TF_VAR_", b"Variables.", b'Variables "', b'Variables \\"')
_NAME = re.compile(rb"\w+")
_USES_VALUES = re.compile(r"\$\{\{\s*values\b|sourcePath|\.Values\b")


class Readers:
    """Searches a component's files only when its definition does not answer the question."""

    def __init__(self, rollout: Rollout) -> None:
        self._rollout, self._top = rollout, rollout.layout.top
        written = rollout.package.definition.document.data["components"]
        self._written = {each["name"]: json.dumps(each, default=str) for each in written}
        self._mentioned: dict[str, set[str]] = {}

    def of_variable(self, name: str) -> Iterator[str]:
        return (each for each in self._written if self.reads_variable(each, name))

    def reads_variable(self, component: str, name: str) -> bool:
        if name in self._top.links.variables.get(component, ()):
            return True
        if name in map(str.upper, self._top.components[component].inputs):
            return False  # the input takes its place
        parts = [node.part for node in self._rollout.layout.own[component]]
        if any(name in (part.variables or ()) and name not in part.overridden for part in parts):
            return True
        return any(part.variables is None for part in parts) and name in self.mentioned(component)

    def reads_values(self, component: str) -> bool:
        written = self._written[component]
        return bool(_USES_VALUES.search(written)) or '"template": true' in written

    def known_variables(self) -> Collection[str]:
        """Every name that the package declares or mentions, to suggest from."""
        names = {each.name for each in self._rollout.package.definition.package.variables}
        for component in self._written:
            names |= self._mentioned.get(component, set())
            for node in self._rollout.layout.own[component]:
                names.update(node.part.variables or ())
        return names

    def mentioned(self, component: str) -> set[str]:
        """The variables that its templates, scripts and charts name."""
        if component not in self._mentioned:
            found = {name for text in self._texts(component) for name in _variables_in(text)}
            self._mentioned[component] = found
        return self._mentioned[component]

    def _texts(self, component: str) -> Iterator[Bytes]:
        yield self._written[component].encode()
        package, session = self._rollout.package, self._rollout.session
        if (tar := package.component_tar(component)) is None:
            return
        session.keep([tar.digest])
        if not session.content.has(tar.digest):
            package.unpack([tar.digest], session.content, session.emit)
        with mapped(path := session.content.path(tar.digest)) as data:
            yield data
        with tarfile.open(path) as entries:
            for entry in entries:
                is_chart = "/charts/" in entry.name and entry.name.endswith(".tgz")
                if is_chart and (packed := entries.extractfile(entry)):
                    with suppress(OSError, EOFError, zlib.error):  # Helm reports a damaged chart
                        yield gzip.GzipFile(fileobj=packed).read(limits.MAX_TEXT)


def _variables_in(text: Bytes) -> Iterator[str]:
    for prefix in _BEFORE_A_VARIABLE:
        start = 0
        while (start := text.find(prefix, start)) >= 0:
            start += len(prefix)
            if name := _NAME.match(text, start):
                yield name[0].decode().upper()
