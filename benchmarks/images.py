"""Pushing 20 images that share layers to an empty registry on loopback, beside crane."""

import json
import os
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import parse_qs, urlsplit

from benchmarks.measuring import DUNNAGE, Bench, Row, faster, in_turn, run
from benchmarks.objects import api_server
from dunnage import disk, host
from dunnage.oci.transfers import CONCURRENCY
from tests.bed.cli import package, write
from tests.bed.images import CONFIG, LAYER, MANIFEST, OciRegistry
from tests.bed.programs import CRANE, Programs

_IMAGES = 20
_BASE_MB, _RUNTIME_MB, _RUNTIMES, _OWN_MB = 30, 30, 3, 5


def measure(bench: Bench) -> Iterator[Row]:
    Programs().require(CRANE)
    with api_server() as cluster:
        pushes = _Pushes(bench, cluster)
        contenders = {
            "whole": partial(pushes.by_dunnage, unpacked=False),
            "push": partial(pushes.by_dunnage, unpacked=True),
            "crane": pushes.by_crane,
        }
        found = in_turn(bench.rounds, contenders)
    work = f"Push {_IMAGES} images that share layers ({pushes.megabytes:.0f} MB)"
    peer = f"crane push, {CONCURRENCY} at a time"
    yield faster(f"{work}: deploy, unpacked before", found["push"], peer, found["crane"], 1)
    yield faster(
        f"{work}: deploy, verifying and unpacking", found["whole"], peer, found["crane"], 1
    )


class _Pushes:
    """crane starts from one OCI layout for each image, and dunnage from a package of them all."""

    def __init__(self, bench, cluster):
        self._bench, self._cluster = bench, cluster
        self._folder = bench.folder / "project"
        with self._empty_registry() as source:
            self._digests = self._fill(source)
            names = [f"{source.host}/{name}:1" for name in self._digests]
            definition = package({"name": "images", "required": True, "images": names})
            write(self._folder, {"zarf.yaml": definition})
            self._run(DUNNAGE, "create", "--skip-sbom", "--confirm")
            for name in self._digests:
                self._run("crane", "pull", "--format=oci", f"{source.host}/{name}:1", name)
        self._archive = next(self._folder.glob("*.tar.zst"))

    def by_dunnage(self, *, unpacked):
        for name in ("state", "cache"):
            disk.remove_tree(self._bench.folder / name)
        with self._empty_registry() as registry:
            self._cluster.initialise(registryInfo={"address": registry.host})
            arguments = (self._archive, "--name", f"images-{random.getrandbits(32):x}")
            if unpacked:
                self._run(DUNNAGE, "plan", *arguments)
            timed = self._run(DUNNAGE, "deploy", *arguments, "--confirm")
            self._check(registry)
            assert set(_uploads(registry).values()) == {1}, "a layer was sent twice"
        return timed

    def by_crane(self):
        with self._empty_registry() as registry:
            push = f"crane push {{}} {registry.host}/{{}}:1"
            line = f"printf '%s\\n' \"$@\" | xargs -P {CONCURRENCY} -I {{}} {push}"
            timed = self._run("sh", "-c", line, "sh", *self._digests)
            self._check(registry)
        return timed

    def _check(self, registry):
        for name, digest in self._digests.items():
            assert registry.digest(name, "1") == digest, f"{name} was not pushed"

    def _run(self, *command):
        env = self._bench.env(KUBECONFIG=self._cluster.kubeconfig)
        os.sync()  # or it pays for what was written before it
        return run(*command, env=env, cwd=self._folder)

    @contextmanager
    def _empty_registry(self):
        with OciRegistry(self._bench.folder / "registry") as registry:
            yield registry
        disk.remove_tree(self._bench.folder / "registry")

    def _fill(self, source):
        """Each image has the base, one of the runtimes and a layer of its own."""
        unit, chance = 1000 if self._bench.trial else 10**6, random.Random(0)
        # Random bytes are as dense as gzipped layers, and nobody here looks inside one.
        base = chance.randbytes(_BASE_MB * unit)
        runtimes = [chance.randbytes(_RUNTIME_MB * unit) for _ in range(_RUNTIMES)]
        self.megabytes = (_BASE_MB + _RUNTIMES * _RUNTIME_MB + _IMAGES * _OWN_MB) * unit / 10**6
        base, *runtimes = (source.put_blob("shared", LAYER, each) for each in (base, *runtimes))
        digests = {}
        for number in range(_IMAGES):
            name = f"app-{number}"
            layers = [base, runtimes[number % _RUNTIMES]]
            for each in layers:
                source.client.post(f"{name}/blobs/uploads/?mount={each['digest']}&from=shared")
            layers.append(source.put_blob(name, LAYER, chance.randbytes(_OWN_MB * unit)))
            rootfs = {"type": "layers", "diff_ids": [each["digest"] for each in layers]}
            config = {"architecture": host.architecture(), "os": "linux", "rootfs": rootfs}
            digests[name] = source.put_manifest(
                name,
                "1",
                MANIFEST,
                config=source.put_blob(name, CONFIG, json.dumps(config).encode()),
                layers=layers,
            )["digest"]
        return digests


def _uploads(registry):
    """How often each blob was sent."""
    puts = (urlsplit(path) for method, path, _ in registry.requests() if method == "PUT")
    return Counter(each for url in puts for each in parse_qs(url.query).get("digest", ()))
