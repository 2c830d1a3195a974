"""A root module and a HOME, written in one go."""

import os

from dunnage.kinds.terraform.guard.providers import read_targets
from tests.bed.cli import write

# A key id spells its account.
KEY_A, TEMPORARY_KEY_A, ACCOUNT_A = "AKIAQNZGKIQY5AAAAAAA", "ASIAQNZGKIQY56JQ7WML", "029608264753"
KEY_B, ACCOUNT_B = "AKIAY34FZKBOKMUTVV7A", "609629065308"


def read(folder, code, env=None, files=None, variables=None, **options):
    """`files` start from `folder`, which is HOME, and holds the root in `root/`."""
    write(folder, {"root/main.tf": code, **(files or {})})
    environment = {"HOME": os.fspath(folder), **(env or {})}
    return read_targets(folder / "root", variables or {}, environment, **options)


def block(provider, *lines):
    return "\n".join([f'provider "{provider}" {{', *lines, "}\n"])


def places(found):
    return {each.provider: each.place for each in found.targets}
