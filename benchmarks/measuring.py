"""Timing commands in turn, and the rows that compare them."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tests.bed.programs import Programs

DUNNAGE = Path(sys.executable).with_name("dunnage")
MEMORY_MB, GROWTH = 180, 12
GROWTH_TARGET = f"at most {GROWTH} x, under {MEMORY_MB} MB"
_KEPT = ("LANG", "LC_ALL", "USER")


@dataclass(frozen=True)
class Bench:
    """What each part is given."""

    folder: Path
    """Empty, and deleted afterwards."""
    rounds: int
    zarf: Path | None
    trial: bool
    """Sizes so small that the figures mean nothing, to see that the benchmark runs."""
    long: bool = False
    """Also the rows that take minutes each."""

    def env(self, **more):
        """A closed environment, with the pinned programs first on PATH."""
        (self.folder / "home").mkdir(exist_ok=True)
        settings = {
            **{name: os.environ[name] for name in _KEPT if name in os.environ},
            "PATH": f"{Programs.bin}{os.pathsep}{os.environ['PATH']}",
            "HOME": self.folder / "home",
            "DUNNAGE_HOME": self.folder / "state",
            "DUNNAGE_CACHE": self.folder / "cache",
            "DUNNAGE_CONDA_CHANNEL": Programs.channel,
            "AWS_EC2_METADATA_DISABLED": "true",
            "CHECKPOINT_DISABLE": "1",
        }
        return {name: str(value) for name, value in (settings | more).items()}


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    """Of the process itself, without its children."""
    output: str = ""


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    against: str
    result: str
    target: str
    met: bool | None
    """None when it could not be measured."""


def run(*command, env, cwd=None, code=0):
    """One timed command. Any other exit code ends the benchmark."""
    with tempfile.TemporaryFile("w+") as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*map(str, command)], cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        peaks, ended = [0.0], threading.Event()
        watcher = threading.Thread(target=_watch_memory, args=(process.pid, peaks, ended))
        watcher.start()
        try:
            process.wait()
            seconds = time.perf_counter() - began
        finally:
            ended.set()
            watcher.join()
        log.seek(0)
        output = log.read()
    if process.returncode != code:
        raise SystemExit(f"{command} exited with {process.returncode}:\n{output[-4000:]}")
    return Run(seconds, max(peaks), output)


def _watch_memory(pid, peaks, ended):
    # wait4 would report the largest of the children too. VmHWM only rises, so sampling is enough.
    while not ended.wait(0.02):
        with suppress(OSError, IndexError):
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)


def in_turn(rounds: int, contenders: dict[str, Callable[[], Run]]) -> dict[str, Run]:
    """Each one's median time and highest peak. Taking turns spreads the machine's noise evenly."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            runs[name].append(contender())
    return {name: summarise(found) for name, found in runs.items()}


def summarise(runs):
    seconds = statistics.median(each.seconds for each in runs)
    return Run(seconds, max(each.peak_mb for each in runs), runs[-1].output)


def shown(ours):
    return f"{ours.seconds:.2f} s, {ours.peak_mb:.0f} MB"


def within(work, ours, name, floor, limit):
    """dunnage may take `limit` times as long as the floor."""
    ratio = ours.seconds / floor.seconds
    against = f"{name}: {floor.seconds:.3g} s"
    return Row(work, shown(ours), against, f"{ratio:.2f} x", f"at most {limit} x", ratio <= limit)


def faster(work, ours, name, peer, times):
    """dunnage is to be `times` as fast as a peer, which is None if it is not here."""
    target = f"{times} x as fast"
    if peer is None:
        return Row(work, shown(ours), f"{name}: not run", "", target, None)
    ratio = peer.seconds / ours.seconds
    against = f"{name}: {peer.seconds:.3g} s"
    return Row(work, shown(ours), against, f"{ratio:.2f} x as fast", target, ratio >= times)


def grown(work, large, name, small):
    """One run at ten times the size, against the median of the `small` runs."""
    base = summarise(small)
    ratio = large.seconds / base.seconds
    met = ratio <= GROWTH and large.peak_mb < MEMORY_MB
    return Row(work, shown(large), f"{name}: {shown(base)}", f"{ratio:.1f} x", GROWTH_TARGET, met)
