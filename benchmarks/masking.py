"""The processor time of a deploy with one large value, marked sensitive and unmarked."""

import base64
import random
import resource
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.measuring import DUNNAGE, Bench, Row, in_turn, run, within
from dunnage import disk
from tests.bed.cli import package, root, write


def measure(bench: Bench) -> Iterator[Row]:
    for size in (2_000,) if bench.trial else (200_000, 2_000_000):
        value = base64.encodebytes(random.Random(size).randbytes(size * 3 // 4)).decode()
        deploys = {
            name: partial(_deploy, bench, _create(bench, f"{name}-{size}", expression, value))
            for name, expression in (("plain", 'file("v")'), ("secret", 'sensitive(file("v"))'))
        }
        found = in_turn(bench.rounds, deploys)
        work = f"Processor time with a sensitive value of {size / 1000:,.0f} kB"
        yield within(work, found["secret"], "the value unmarked", found["plain"], 1.2)


def _create(bench, name, expression, value):
    code = f'resource "terraform_data" "it" {{ triggers_replace = {expression} }}'
    files = {"dunnage.yaml": package(root("one")), "one/main.tf": code, "one/v": value}
    folder = write(bench.folder / name, files)
    run(DUNNAGE, "create", env=bench.env(), cwd=folder)
    return next(folder.glob("*.tar.zst"))


def _deploy(bench, archive):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    disk.remove_tree(bench.folder / "state")
    before = used()
    done = run(DUNNAGE, "deploy", archive, "--confirm", env=bench.env())
    return replace(done, seconds=used() - before)
