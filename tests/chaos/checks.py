"""What has to hold after a fault. The world and its witness say what happened, not the state."""

import hashlib
import json
import re
from collections import Counter
from pathlib import Path

import dunnage
from dunnage.state.stores.open import open_store
from tests.chaos import linux
from tests.chaos.machine import DRIFTED, NAME
from tests.chaos.packages import MODES, OBJECTS, ROOTS

_IDLE_SECONDS = 30
"""A process that does nothing for so long is there for good."""


def _address(file):
    """`ROOT.RESOURCE`, of a file in the world."""
    return file.rpartition(".")[0]


class Checks:
    def __init__(self, trial, machine, witness):
        self._trial, self._machine, self._witness = trial, machine, witness
        self._store = open_store(machine.store)
        self.named = []
        """What a killed engine lost, and the next run named."""
        self.output = ""

    def ended_decently(self, run):
        fault, text = self._trial.fault, run.output
        # Until dunnage's own code runs, Ctrl-C is Python's to report.
        too_early = "KeyboardInterrupt" in text and not re.search(r"/dunnage/.*, in _?main\b", text)
        assert too_early or "Traceback (most" not in text, "it ended in a traceback"
        if fault == "closed-pipe":
            assert run.code == 0, f"a closed pipe ended it with the code {run.code}"
        elif fault in ("kill-engine", "full-disk", "store-away", "registry-away"):
            assert run.code in (0, 1), f"it ended with the code {run.code}"

    def no_process_is_left(self):
        left = linux.outlast_orphans(_IDLE_SECONDS)
        assert not left, f"processes are left: {left}"

    def records_open(self):
        assert not (holder := self._store.holder(NAME)), f"it is still locked by {holder}"
        for found in dunnage.deployments():
            assert found.status not in ("deploying", "fixing", "removing"), found.status
            dunnage.history(NAME)
        self._states()

    def run_again(self, arguments):
        """As a user would, who deletes what is named as lost before going on."""
        was_recorded = bool(dunnage.deployments())
        code, text = self._run(arguments)
        if code and "--ignore-untracked" in text and self._trial.fault == "kill-engine":
            self.named = sorted(self._in_the_world() - self._in_the_states().keys())
            for file in self.named:
                self._check_named(file, text)
                (self._machine.world / file).unlink()
            code, text = self._run([*arguments, "--ignore-untracked"])
        all_gone = self._trial.verb == "remove" and not was_recorded and "nothing named" in text
        assert code == 0 or all_gone, f"the same command again ended with the code {code}"

    def _run(self, arguments):
        code, text = self._machine.run(arguments)
        self.output += f"\n$ dunnage {' '.join(arguments)}\n{text}"
        return code, text

    def _check_named(self, file, text):
        owner, name = _address(file).split(".")
        said = re.search(rf"{owner}: local_file\.{name} was (created|being created)", text)
        assert said, f"{file} is in no state, and was not named"
        if said[1] == "created":
            identifier = hashlib.sha1((self._machine.world / file).read_bytes()).hexdigest()
            command = rf"dunnage exec {NAME} {owner} .*-- import local_file.{name} {identifier}"
            assert re.search(command, text), f"{file} was named without its import command"

    def converged(self):
        verb, world = self._trial.verb, self._in_the_world()
        which = "second" if verb == "upgrade" else "first"
        wanted = [f"{o}.{name}" for o in ROOTS for name in OBJECTS[which] if verb != "remove"]
        made = Counter(_address(file) for what, file in self._witness.changes() if what == "made")
        due = Counter([*(DRIFTED if verb == "fix" else wanted), *map(_address, self.named)])
        assert not made - due, f"created twice: {sorted(made - due)}"
        assert sorted(map(_address, world)) == sorted(wanted), f"the world has {sorted(world)}"
        tracked = self._in_the_states()
        assert tracked == dict.fromkeys(world, MODES[which]), f"the states have {tracked}"
        if verb == "remove":
            self._check_gone()
        else:
            self._check_recorded()

    def no_lock_is_left(self):
        keys = [key for bucket in self._machine.buckets() for key in self._machine.keys(bucket)]
        locks = [key for key in keys if key.endswith((".tflock", f"locks/{NAME}"))]
        assert not locks, f"locks are left: {locks}"
        assert not (holder := self._store.holder(NAME)), f"it is still locked by {holder}"

    def _check_gone(self):
        machine = self._machine
        assert machine.states not in machine.buckets(), "the bucket is left"
        assert not (keys := self._store.keys("deployments")), f"the store still has {keys}"
        folders = (machine.home / "workspaces", machine.home / "store/deployments")
        files = [str(each) for folder in folders for each in folder.rglob("*") if each.is_file()]
        assert not files, f"files are left: {files}"

    def _check_recorded(self):
        status, states = dunnage.status(NAME), self._states()
        standing = [status.status, *(node.status for node in status.nodes)]
        assert standing == ["deployed"] * 3, f"it and its components are {standing}"
        place = "bucket" if self._trial.bootstrapped else "store"
        assert states.keys() == {(place, each) for each in ROOTS}, f"states: {sorted(states)}"
        for node in status.nodes:
            state = states[place, node.node]
            ids = {each["attributes"]["id"] for r in state["resources"] for each in r["instances"]}
            assert {each.id for each in node.resources} == ids, f"{node.node}'s record is stale"
            outputs = {name: each["value"] for name, each in state["outputs"].items()}
            assert node.outputs == outputs, f"{node.node}'s recorded outputs are stale"
        base, app = (dunnage.output(NAME, each) for each in ROOTS)
        assert app["upstream"] == base["id"], "app has an output that base no longer has"

    def _in_the_world(self):
        return {each.name for each in self._machine.world.iterdir()}

    def _in_the_states(self):
        """Each file, with its mode."""
        resources = (each for state in self._states().values() for each in state["resources"])
        files = (i for each in resources if each["type"] == "local_file" for i in each["instances"])
        found = (each["attributes"] for each in files)
        return {Path(each["filename"]).name: each["file_permission"] for each in found}

    def _states(self):
        """By place and root."""
        machine, found = self._machine, {}
        objects = machine.objects(machine.states) if machine.states in machine.buckets() else {}
        for owner in ROOTS:
            if stored := self._store.get(f"deployments/{NAME}/nodes/{owner}/state.tfstate"):
                found["store", owner] = json.loads(stored.data)
            if in_bucket := objects.get(f"{owner}.tfstate"):
                found["bucket", owner] = json.loads(in_bucket[0])
        return found
