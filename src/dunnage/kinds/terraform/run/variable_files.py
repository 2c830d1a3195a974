"""Giving the variables to an `apply` that refuses `-var-file` beside a saved plan.

OpenTofu 1.8 to 1.10 refuse it, yet need the variables to decrypt that very plan. The environment
will not do, since any `terraform.tfvars` outranks it. So the files are copied into the root module
for that one command, under names that the engine loads by itself, and last.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dunnage import disk

_PREFIX = "~dunnage-"


@contextmanager
def loaded_automatically(flags: Sequence[str], folder: Path) -> Iterator[None]:
    """Each flag is `-var-file=FILE` or `-var=NAME=TEXT`."""
    try:
        for index, flag in enumerate(flags):
            option, _, given = flag.partition("=")
            if option == "-var":
                variable, _, text = given.partition("=")
                data, is_json = json.dumps({variable: text}).encode(), True
            else:
                data, is_json = (folder / given).read_bytes(), given.endswith(".json")
            name = f"{_PREFIX}{index:03}.auto.tfvars" + ".json" * is_json
            disk.write_private(folder / name, data, durable=False)
        yield
    finally:
        remove_automatic_files(folder)


def remove_automatic_files(folder: Path) -> None:
    for file in folder.glob(f"{_PREFIX}*.auto.tfvars*"):
        file.unlink()
