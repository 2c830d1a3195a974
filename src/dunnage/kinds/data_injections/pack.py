"""Checking `dataInjections`, and laying their data out as Zarf does."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator, Sequence

from dunnage.errors import DunnageError, Problem
from dunnage.kinds.data_injections.settings import DataInjection
from dunnage.protocol.pack import LintContext, PackContext
from dunnage.protocol.pinning import download_pinned

_PINNED_URL = re.compile(r"(.+?)(?:@([0-9a-f]{64}))?")


def lint_injections(injections: Sequence[DataInjection], context: LintContext) -> Iterator[Problem]:
    for index, each in enumerate(injections):
        source = context.locate("dataInjections", index, "source")
        if each.is_url and not each.source.lower().startswith(("https://", "http://")):
            remedy = "Write such a URL, or a path."
            yield Problem("the data's URL must be https or http", remedy=remedy, location=source)
        elif not each.is_url and not (context.definition.folder / each.source).exists():
            remedy = "The path is relative to the definition."
            yield Problem(f"{each.source} does not exist", remedy=remedy, location=source)
        elif not each.is_url:
            yield from context.walker(each.source).problems(source)
        if each.packed_at(index) == "data":
            location = context.locate("dataInjections", index, "target", "path")
            yield Problem("the path ends in '..'", remedy="Name the directory.", location=location)


def pack_injections(injections: Sequence[DataInjection], context: PackContext) -> None:
    for index, each in enumerate(injections):
        location = context.locate("dataInjections", index, "source")
        packed = context.folder / each.packed_at(index)
        packed.parent.mkdir(parents=True, exist_ok=True)
        try:
            if each.is_url and (url := _PINNED_URL.fullmatch(each.source)):
                shutil.copy(
                    download_pinned(url[1], url[2], "file", f"data:{index}", context), packed
                )
            else:
                context.walker(each.source).copy(packed)
        except DunnageError as error:
            raise error.about(location=location) from error
        except OSError as error:
            raise DunnageError(
                f"cannot copy the data: {error}",
                remedy="Check the path and its permissions.",
                location=location,
            ) from error
