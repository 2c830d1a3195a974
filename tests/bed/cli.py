"""Running the real `dunnage` command, and writing small projects for it."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from dunnage.definition.document import dump_yaml
from tests.bed import warm

CHECKOUT = Path(__file__).parents[2]
EXAMPLES = CHECKOUT / "examples"
_DUNNAGE = (sys.executable, "-m", "dunnage")


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


@dataclass(frozen=True)
class Cli:
    cwd: Path
    env: dict = field(default_factory=dict)
    """On top of the test's own. None unsets a variable."""
    prefix: tuple = ()
    """What enters a namespace."""
    command: tuple = _DUNNAGE

    def __call__(self, *arguments, code=0):
        """Run to the end, and insist on the exit code and on there being no traceback."""
        return self.finish(self.start(*arguments, forked=True), code=code)

    def json(self, *arguments, code=0):
        return self(*arguments, "--json", code=code).json

    def with_env(self, **variables):
        return replace(self, env=self.env | variables)

    def start(self, *arguments, forked=False, **streams):
        """`forked` is quicker, but gives a stand-in that cannot be signalled or looked at."""
        command = self.command
        if forked and command == _DUNNAGE:
            command = (*warm.python("dunnage", self), *command[1:])
        return self.spawn(*command, *arguments, **streams)

    def spawn(self, *command, **streams):
        """Any program, in the same place and environment."""
        env = {k: str(v) for k, v in (os.environ | self.env).items() if v is not None}
        piped = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*self.prefix, *map(str, command)],
            cwd=self.cwd,
            env=env,
            text=True,
            start_new_session=True,
            **piped | streams,
        )

    def finish(self, process, *, code=0):
        try:
            out, err = process.communicate(timeout=900)
        finally:
            process.kill()
        done = Done(process.returncode, out or "", err or "")
        assert "Traceback (most" not in done.text, done.text
        assert code is None or done.code == code, f"exit {done.code}, not {code}:\n{done.text}"
        return done


def write(folder, files):
    """`files` maps paths to text, or to data for YAML. A script is made executable."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content).lstrip("\n") if isinstance(content, str) else None
        path.write_text(dump_yaml(content) if text is None else text)
        if text and text.startswith("#!"):
            path.chmod(0o755)
    return folder


def package(*components, name="demo", version="1.0.0", **keys):
    metadata = {"name": name, "version": version}
    return {"kind": "ZarfPackageConfig", "metadata": metadata, **keys, "components": [*components]}


def root(name, terraform=None, **keys):
    """A required component whose root module is the folder of its name."""
    block = {"source": name, **(terraform or {})}
    return {"name": name, "required": True, **keys, "terraform": block}


def wait_until(condition, what):
    """Poll until `condition` gives a true value, and return that.

    A costly condition, such as one that runs kubectl, is polled less often, so that it leaves the
    processor to what it waits for. The limit only keeps a broken test from hanging.
    """
    deadline = time.monotonic() + 300
    while True:
        began = time.monotonic()
        if found := condition():
            return found
        assert began < deadline, f"gave up waiting until {what}"
        time.sleep(min(0.05 + 4 * (time.monotonic() - began), 1))
