"""Building the packages, starting the servers, and handing trials to workers."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.bed.cli import CHECKOUT, Cli
from tests.bed.images import OciRegistry
from tests.bed.moto import moto_beside
from tests.bed.programs import Programs
from tests.chaos.packages import write_source
from tests.chaos.trials import Trial

UNSHARE = ("unshare", "--mount", *["--map-root-user"] * (os.getuid() != 0))


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    phase: str | None
    """Where the fault landed. With None it came too late, and the trial does not count."""
    failure: str | None
    lost: int
    story: str
    cpu: float

    def explain(self):
        replay = f'make chaos-terraform FLAGS="--replay {self.trial.name}"'
        verdict = f"FAILED: {self.failure}\nReplay: {replay}" if self.failure else "Passed."
        return f"{self.trial}, landed: {self.phase}\n{self.story}\n{verdict}"


class Suite:
    def __init__(self, folder, stack):
        self._folder, self._building, self._published = folder, threading.Lock(), set()
        self._env = {
            "PATH": os.defpath,
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        builder = {
            "PATH": f"{Programs.bin}{os.pathsep}{os.defpath}",
            "DUNNAGE_OPENTOFU_RELEASES": (folder / "no-releases").as_uri(),
            "DUNNAGE_TERRAFORM_RELEASES": (folder / "no-releases").as_uri(),
            "DUNNAGE_CONDA_CHANNEL": Programs.channel,
        }
        self._cli = Cli(folder, dict.fromkeys(os.environ) | self._env | builder)
        moto = stack.enter_context(moto_beside(self._cli))
        self._registry = stack.enter_context(OciRegistry(folder / "registry"))
        self._env |= {name: value for name, value in moto.env.items() if "KEY" in name}
        ports = {"s3": int(moto.url.rpartition(":")[2]), "registry": self._registry.port}
        self._shared = json.dumps({"packages": str(folder), **ports})

    def run(self, trials, workers, on_outcome):
        """`trials` is asked for each trial only when a worker is free."""
        trials, taking, stopping = iter(trials), threading.Lock(), threading.Event()

        def work(number):
            with self._worker(number) as worker:
                while not stopping.is_set():
                    with taking:
                        if (trial := next(trials, None)) is None:
                            return
                    self._supply(trial)
                    print(trial.name, file=worker.stdin, flush=True)
                    reply = worker.stdout.readline()
                    assert reply, f"the worker ended during {trial}"
                    with taking:
                        on_outcome(Outcome(trial, **json.loads(reply)))

        with ThreadPoolExecutor(workers) as pool:
            try:
                list(pool.map(work, range(workers)))
            finally:
                stopping.set()

    def _worker(self, number):
        folder = self._folder / f"w{number}"
        folder.mkdir()
        command = [*UNSHARE, sys.executable, "-m", "tests.chaos.worker", folder, self._shared]
        # In its own session, or Ctrl-C would be a second fault in the trial that is under way.
        ways = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
        return subprocess.Popen(command, cwd=CHECKOUT, env=self._env, text=True, **ways)

    def _supply(self, trial):
        needed = ["bootstrap" if trial.bootstrapped else "first"]
        needed += ["second"] * (trial.verb == "upgrade")
        with self._building:
            for which in needed:
                tag = f"{which}-{trial.engine}"
                folder = self._folder / tag
                if not folder.exists():
                    source = write_source(folder / "source", which, trial.engine)
                    self._cli("create", source, "--output", folder, "--skip-sbom")
            if trial.fault == "registry-away" and tag not in self._published:
                [archive] = folder.glob("*.tar.zst")
                self._cli("publish", archive, f"oci://{self._registry.host}/chaos", "--tag", tag)
                self._published.add(tag)


@contextmanager
def open_suite():
    with ExitStack() as stack:
        # The path has to be short, since providers listen on sockets below it.
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="chaos-", dir="/tmp"))
        yield Suite(Path(folder), stack)
