"""Twelve charts of twenty objects on a real cluster, beside Zarf."""

import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks.measuring import DUNNAGE, Bench, Row, faster, in_turn, run
from benchmarks.objects import APPLICATION, KINDS
from tests.bed.cli import package, write
from tests.bed.cluster import place_for_cluster
from tests.bed.programs import CLUSTER, Programs

_APPLICATIONS = 4  # of five objects each


class Shop:
    """One tool's deployments. Each first deploy has a new package and a new namespace."""

    def __init__(self, bench, cluster, program):
        self._bench, self._cluster, self._program = bench, cluster, program
        self._env = bench.env(KUBECONFIG=cluster.kubeconfig)
        self.charts, self._edits = 2 if bench.trial else 12, itertools.count()
        self._name = ""

    def first(self):
        self._name = self._cluster.namespace()
        self._create(edit=None)
        done = self.again()
        made = self._cluster.kubectl("get", KINDS, "-n", self._name, "-lapp", "-oname").split()
        assert len(made) == self.charts * _APPLICATIONS * 5, f"{len(made)} objects were deployed"
        return done

    def again(self):
        [archive] = (self._bench.folder / self._name).glob("*.tar.zst")
        command = ("package", "deploy", archive, "--connected", "--confirm")
        return run(self._program, *command, env=self._env, cwd=self._bench.folder)

    def edited(self):
        self._create(edit := f"edit-{next(self._edits)}")
        done = self.again()
        assert edit in self._cluster.kubectl("get", "cm/chart0-0", "-n", self._name, "-oyaml")
        return done

    def _create(self, edit):
        files, components = {}, []
        for name in (f"chart{number}" for number in range(self.charts)):
            chart = {"name": name, "namespace": self._name, "version": "1.0.0", "localPath": name}
            components.append({"name": name, "required": True, "charts": [chart]})
            template = APPLICATION.replace("app-%d", f"{name}-%d")
            if edit and name == "chart0":
                template = template.replace("LOG_LEVEL: info", f"LOG_LEVEL: {edit}")
            files |= {
                f"{name}/Chart.yaml": {"apiVersion": "v2", "name": name, "version": "1.0.0"},
                f"{name}/values.yaml": {"applications": _APPLICATIONS},
                f"{name}/templates/applications.yaml": template,
            }
        files["zarf.yaml"] = package(*components, name=self._name)
        create = partial(run, self._program, "package", "create", "--skip-sbom", "--confirm")
        create(env=self._env, cwd=write(self._bench.folder / self._name, files))


def measure(bench: Bench) -> Iterator[Row]:
    Programs().require(*CLUSTER)
    with place_for_cluster() as cluster:
        cluster.start()
        # Zarf takes a cluster for ready only when a pod runs there.
        cluster.kubectl("run", "idle", "--image=testbed.local/pause:1")
        cluster.kubectl("wait", "--for=condition=Ready", "pod/idle", "--timeout=120s")
        with cluster.inside():
            programs = {"ours": DUNNAGE, "zarf": bench.zarf}
            shops = {name: Shop(bench, cluster, each) for name, each in programs.items() if each}
            for work, step, target in (
                ("first deploy", Shop.first, 2),
                ("no change", Shop.again, 10),
                ("one chart changed", Shop.edited, 6),
            ):
                found = in_turn(bench.rounds, {n: partial(step, s) for n, s in shops.items()})
                shape = f"{shops['ours'].charts} charts of 20 objects: {work}"
                yield faster(shape, found["ours"], "Zarf", found.get("zarf"), target)
