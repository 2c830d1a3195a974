"""Running the real command, and making the fault happen at the trial's moment."""

import os
import select
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos import linux
from tests.chaos.machine import command

PHASES = ("opening", "planning", "applying", "other engine", "between")
_PHASE_OF = {"plan": "planning", "show": "planning", "apply": "applying"}
_HUNG_SECONDS = 600


class StruckRun:
    def __init__(self, trial, machine, witness):
        self._trial, self._machine, self._witness = trial, machine, witness
        self.engines = {}
        """The subcommand of each engine process so far, by its id."""
        self._running, self._reached = [], None
        self.phase = None
        """Where the fault landed. None if the command ended first."""
        self.output = ""

    def run(self, arguments):
        self._process = subprocess.Popen(
            [*command(self._trial), *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        deadline = time.monotonic() + _HUNG_SECONDS
        with self._process.stdout:
            while self._process.poll() is None:
                assert time.monotonic() < deadline, "the command hangs"
                self._look()
                if not self.phase and self._is_due():
                    self._strike()
                linux.living_orphans(sparing=self._process.pid)  # as init would, it reaps
                self._read(0.02 if self.phase else 0.004)
            while self._read(0):
                pass
        self.code = self._process.returncode

    def _read(self, seconds):
        pipe = self._process.stdout
        if select.select([] if pipe.closed else [pipe], [], [], seconds)[0]:
            data = os.read(pipe.fileno(), 1 << 16)
            self.output += data.decode(errors="replace")
            return bool(data)
        return False

    def _look(self):
        self._running = []
        for pid in linux.children(self._process.pid):
            words = linux.command_line(pid)
            if len(words) > 1 and Path(words[0]).name in ("tofu", "terraform"):
                self.engines.setdefault(pid, words[1])
                self._running.append(pid)

    def _is_due(self):
        moment = self._trial.moment
        if moment.after == "bytes":
            return self._machine.registry.received >= moment.number
        if moment.after == "start":
            return linux.cpu_seconds(self._process.pid) >= moment.seconds
        if moment.after == "change":
            reached = len(self._witness.changes()) >= moment.number
        else:
            if len(self.engines) < moment.number:
                return False
            engine = list(self.engines)[moment.number - 1]
            reached = engine not in self._running
            if moment.after == "engine":
                return reached or linux.cpu_seconds(engine) >= moment.seconds
        if reached and self._reached is None:
            self._reached = time.monotonic()
        return reached and time.monotonic() >= self._reached + moment.seconds

    def _strike(self):
        trial, machine, pid = self._trial, self._machine, self._process.pid
        running = sorted(self._running, key=lambda each: self.engines[each] != "apply")
        if self._process.poll() is not None:
            return
        match trial.fault:
            case "sigint" | "two-sigints":  # a terminal signals the whole group
                os.killpg(pid, signal.SIGINT)
                if trial.fault == "two-sigints":
                    time.sleep(trial.gap)
                    if self._process.poll() is None:
                        os.killpg(pid, signal.SIGINT)
            case "sighup":
                os.killpg(pid, signal.SIGHUP)
            case "sigterm":
                self._process.terminate()
            case "closed-pipe":
                self._process.stdout.close()
            case "kill-dunnage":
                self._process.kill()
            case "kill-engine":
                if not (running and _kill(running[0], pid)):
                    return  # then the next one
            case "full-disk":
                machine.disk.fill()
            case "store-away":
                machine.s3.cut(trial.outage)
            case "registry-away":
                machine.registry.cut(trial.outage)
        if running:
            self.phase = _PHASE_OF.get(self.engines[running[0]], "other engine")
        else:
            self.phase = "between" if self.engines else "opening"


def _kill(engine, parent):
    """That process alone, as the kernel does when memory runs out."""
    with suppress(ProcessLookupError):
        handle = os.pidfd_open(engine)
        try:
            if engine in linux.children(parent) and linux.command_line(engine):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
                return True
        finally:
            os.close(handle)
    return False
