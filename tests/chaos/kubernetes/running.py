"""Running a verb in a process of its own, ending its hooks' pods, and bringing about its fault."""

import json
import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.bed import warm
from tests.chaos.kubernetes.namespace import uid

_RUN_VERB = f"import runpy; runpy.run_path({str(Path(__file__).with_name('verb.py'))!r})"
# How hooks end once the fault has come. Helm goes on by itself when only dunnage is killed.
_PHASE_AFTER = {"failing hook": "Failed", "kill dunnage": "Succeeded"}


@dataclass(frozen=True)
class Ran:
    plans: list
    results: list | None
    """None unless it finished."""
    error: str
    hit: bool
    """The fault came before the end."""
    hooks: list
    """The name of each hook's pod, and the phase that it was given."""


class VerbRunner:
    def __init__(self, cluster, folder, namespace, random):
        self._cli = cluster.cli(folder, DUNNAGE_HOME=folder / "home", TMPDIR=folder)
        self._folder, self._namespace, self._random = folder, namespace, random
        self._output = folder / "verb.json"

    def run(self, verb, arguments, options, fault=None):
        changes_things = bool(options.get("confirm"))
        earlier = self._pods_and_revisions() if changes_things else set()
        command = (*warm.python("dunnage", self._cli), "-c", _RUN_VERB)
        with self._output.open("w") as stream:
            request = json.dumps([verb, arguments, options])
            process = self._cli.spawn(*command, request, stdout=stream)
        hit, hooks = self._attend(process, fault, earlier) if changes_things else (False, [])
        self._cli.finish(process, code=None)
        said = [json.loads(line) for line in self._output.read_text().splitlines()]
        plans, results = [each["plan"] for each in said if "plan" in each], said[-1].get("results")
        return Ran(plans, results, said[-1].get("error", ""), hit and not results, hooks)

    def _attend(self, process, fault, seen):
        """The fault comes at the first or second hook. A signal may come by the clock instead."""
        spared_hooks = self._random.choice((0, 0, 1))
        delay = self._random.choice((None, self._random.random() / 5))
        by_the_clock = delay and fault not in (None, "failing hook")
        hit, hooks = False, []
        while process.poll() is None or (hit and self._helm_processes()):
            time.sleep(0.15)
            if by_the_clock and not hit and self._revisions() - seen:
                time.sleep(delay)
                hit = self._strike(fault)
            for pod in (each for each in self._namespace.list("Pod") if uid(each) not in seen):
                seen.add(uid(pod))
                if fault and not hit and len(hooks) == spared_hooks:
                    hit = self._strike(fault)
                name = pod["metadata"]["name"]
                if phase := _PHASE_AFTER.get(fault) if hit else "Succeeded":
                    self._namespace.patch("Pod", f"{name}/status", {"status": {"phase": phase}})
                hooks.append((name, phase or "Pending"))
        return hit, hooks

    def _strike(self, fault):
        victims = [json.loads(self._output.read_text().splitlines()[0])["pid"]]
        victims += self._helm_processes() if fault == "kill both" else ()
        for pid in victims if fault != "failing hook" else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM if fault == "sigterm" else signal.SIGKILL)
        return True

    def _revisions(self):
        return set(map(uid, self._namespace.list("Secret", labelSelector="owner=helm")))

    def _pods_and_revisions(self):
        return self._revisions() | set(map(uid, self._namespace.list("Pod")))

    def _helm_processes(self):
        """Those of this sequence, which work in a directory below its own."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_ours = (process / "cwd").readlink().is_relative_to(self._folder)
                found += [int(process.name)] * (is_ours and _name_of(process) == "helm")
        return found


def _name_of(process):
    return (process / "comm").read_text().strip()
