"""Giving the variables to an `apply` that refuses `-var-file` beside a saved plan.

OpenTofu 1.8 to 1.10 refuse it, yet need the variables to decrypt that very plan. The environment
will not do, since any `terraform.tfvars` outranks it. So the files are copied into the root module
for that one command, under names that the engine loads by itself, and last.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dunnage import disk

_PREFIX = "~dunnage-"


@contextmanager
def loaded_automatically(files: Sequence[Path], folder: Path) -> Iterator[None]:
    try:
        for index, file in enumerate(files):
            name = f"{_PREFIX}{index:03}.auto.tfvars" + ".json" * (file.suffix == ".json")
            disk.write_private(folder / name, file.read_bytes(), durable=False)
        yield
    finally:
        remove_automatic_files(folder)


def remove_automatic_files(folder: Path) -> None:
    for file in folder.glob(f"{_PREFIX}*.auto.tfvars*"):
        file.unlink()
