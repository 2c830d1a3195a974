"""The mistakes that stop a build, but not the opening of a package that was built with them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.definition import Definition
from dunnage.definition.lookalikes import misspelled_references
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.errors import Location, Problem
from dunnage.protocol.registry import referring_keys


def with_mistakes(
    problems: Iterable[Problem], definition: Definition, *, as_zarf: bool, shipped: bool
) -> list[Problem]:
    """`as_zarf` is for a plain Zarf package under Zarf's spelling of the command.

    A package that is not `shipped` is built for one deploy, and stays on this machine.
    """
    found = [*problems, *misspelled_references(definition, referring_keys())]
    found += (*_unknown_constants(definition), *_switches_as_text(definition))
    found += sensitive_defaults(definition) if shipped else ()
    return [
        replace(Problem(**vars(each)), severity="warning" if as_zarf else "error")
        if isinstance(each, ToleratedByZarf)
        else each
        for each in dict.fromkeys(found)
    ]


def sensitive_defaults(definition: Definition) -> Iterator[Problem]:
    """A default that a package template filled in came from outside, so it always leaks."""
    for index, variable in enumerate(definition.package.variables):
        if variable.sensitive and variable.default and variable.type != "file":
            path = ("variables", index, "default")
            kind = Problem if path in definition.document.templated else ToleratedByZarf
            yield kind(**vars(packed_default(variable.name, definition.locate(*path))))


def packed_default(name: str, location: Location) -> Problem:
    """The refusal of a sensitive variable's default."""
    return Problem(
        f"the default of the sensitive variable {name} would be packed in clear",
        "Whoever has the package could read it.",
        f"Remove the default, and give it at each deploy: `--set-env {name}=…`, "
        "`--set-file` or `prompt: true`. If it is no secret, remove 'sensitive'.",
        replace(location, text=None),
    )


def _switches_as_text(definition: Definition) -> Iterator[Problem]:
    """A definition reads `no` as text, which a chart of a nested package would take for true."""
    for path, location in definition.document.locations.items():
        if path[0] == "components" and path[2:4] == ("package", "values"):
            word = part_at(definition.document.data, path, None)
            is_switch = isinstance(word, str) and word.lower() in ("yes", "no", "on", "off")
            if is_switch and re.search(rf"[:\[,-]\s*{word}\s*([,\]}}#]|$)", location.text or ""):
                yield Problem(
                    f"'{word}' is text here, and a boolean in a values file",
                    remedy="Write true or false, or put it in quotes.",
                    location=location,
                )


def _unknown_constants(definition: Definition) -> Iterator[Problem]:
    """A variable may yet come from `--set`, so only a plan can tell about those."""
    from dunnage.templating.uses import uses_in_sources

    known = [each.name for each in definition.package.constants]
    for component, blocks in definition.blocks.items():
        for use in uses_in_sources(blocks, definition.folder):
            if use.is_constant and use.name not in known:
                yield ToleratedByZarf(**vars(replace(use.as_unknown(known), node=component)))
