"""Checks that stop a build, but do not stop an already built package from opening."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from dunnage.definition.consumed_outputs import part_at
from dunnage.definition.definition import Definition
from dunnage.definition.lookalikes import misspelled_references
from dunnage.definition.tolerated import ToleratedByZarf
from dunnage.errors import Location, Problem
from dunnage.protocol.capabilities import NestsPackage, UsesTokens
from dunnage.protocol.registry import built_in_has, kind_named, referring_keys


def with_mistakes(
    problems: Iterable[Problem], definition: Definition, *, as_zarf: bool, shipped: bool
) -> list[Problem]:
    """`as_zarf` is for a plain Zarf package under Zarf's spelling of the command.

    A package that is not `shipped` is built for one deploy, and stays on this machine.
    """
    found = [*problems, *misspelled_references(definition, referring_keys())]
    found += (*_unknown_constants(definition), *_booleans_as_text(definition))
    found += sensitive_defaults(definition) if shipped else ()
    return [
        replace(Problem(**vars(each)), severity="warning" if as_zarf else "error")
        if isinstance(each, ToleratedByZarf)
        else each
        for each in dict.fromkeys(found)
    ]


def sensitive_defaults(definition: Definition) -> Iterator[Problem]:
    """Report sensitive variables with a default. One from a template is always an error."""
    for index, variable in enumerate(definition.package.variables):
        if variable.sensitive and variable.default and variable.type != "file":
            path = ("variables", index, "default")
            kind = Problem if path in definition.document.templated else ToleratedByZarf
            yield kind(**vars(packed_default(variable.name, definition.locate(*path))))


def packed_default(name: str, location: Location) -> Problem:
    """Return the error for a sensitive variable that has a default."""
    return Problem(
        f"the default of the sensitive variable {name} would be packed in clear",
        "Whoever has the package could read it.",
        f"Remove the default, and give it at each deploy: `--set-env {name}=…`, "
        "`--set-file` or `prompt: true`. If it is no secret, remove 'sensitive'.",
        replace(location, text=None),
    )


def _booleans_as_text(definition: Definition) -> Iterator[Problem]:
    """Report an unquoted `no` or `off`, which is text here and so true to a chart."""
    for path, location in definition.document.locations.items():
        is_values = path[0] == "components" and path[3:4] == ("values",)
        if is_values and built_in_has(str(path[2]), NestsPackage):
            word = part_at(definition.document.data, path, None)
            is_boolean = isinstance(word, str) and word.lower() in ("yes", "no", "on", "off")
            if is_boolean and re.search(rf"[:\[,-]\s*{word}\s*([,\]}}#]|$)", location.text or ""):
                yield Problem(
                    f"'{word}' is text here, and a boolean in a values file",
                    remedy="Write true or false, or put it in quotes.",
                    location=location,
                )


def _unknown_constants(definition: Definition) -> Iterator[Problem]:
    """Report tokens of unknown constants. Variables are checked by the plan."""
    known = [each.name for each in definition.package.constants]
    for component, blocks in definition.blocks.items():
        uses = (
            use
            for key, block in blocks.items()
            if isinstance(kind := kind_named(key), UsesTokens)
            for use in kind.tokens_in_sources(block, definition.folder)
        )
        for use in uses:
            if use.is_constant and use.name not in known:
                yield ToleratedByZarf(**vars(replace(use.as_unknown(known), node=component)))
