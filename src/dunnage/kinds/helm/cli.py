"""Running Helm for one step: in private directories, with a closed environment."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from dunnage import disk
from dunnage.cluster.client import Cluster
from dunnage.cluster.documents import dump_documents
from dunnage.errors import DunnageError
from dunnage.process.capture import capture
from dunnage.process.child import Child
from dunnage.process.environment import closed_environment
from dunnage.protocol.steps import Run
from dunnage.sources.builtin_tools import missing_helper

# Rendering is cut in two at the post-renderer. A plan keeps what Helm rendered and hands back
# nothing; an apply hands back what the plan made of it. So what was shown is what is applied.
_PLUGIN = {
    "apiVersion": "v1",
    "name": "dunnage",
    "version": "1.0.0",
    "type": "postrenderer/v1",
    "runtime": "subprocess",
    "runtimeConfig": {"platformCommand": [{"command": "/bin/sh", "args": ["swap.sh"]}]},
}
_SWAP = "umask 077; cat > rendered.yaml && echo '# post-rendered' && cat final.yaml\n"


class Helm:
    def __init__(self, run: Run, cluster: Cluster | None, folder: Path) -> None:
        if (program := run.tools().get("helm")) is None:
            raise missing_helper("helm")
        self._run, self._folder = run, folder
        self._command = [program, *(cluster.helm_flags() if cluster else ())]
        self._env = closed_environment(run.ambient, run.step.desired.pass_env)
        self._env |= cluster.environment() if cluster else {}
        for name in ("CACHE_HOME", "CONFIG_HOME", "DATA_HOME", "PLUGINS"):
            self._env[f"HELM_{name}"] = str(folder / name.lower())
        self._env |= {"HELM_DRIVER": "secret", "TMPDIR": str(folder)}
        # The server's own flow control sets the pace. Helm's is five requests a second.
        self._env.setdefault("HELM_QPS", "-1")
        self.write("plugins/dunnage/plugin.yaml", dump_documents([_PLUGIN]))
        self.write("swap.sh", _SWAP)

    def write(self, name: str, content: str | bytes) -> Path:
        data = content.encode() if isinstance(content, str) else content
        disk.write_private(self._folder / name, data, durable=False)
        return self._folder / name

    def post_rendering(self, final: str) -> str:
        """The flag that makes Helm use these objects, whatever it renders."""
        self.write("final.yaml", final)
        return "--post-renderer=dunnage"

    def render(self, arguments: Sequence[str | Path], summary: str) -> tuple[str, str]:
        """What a post-renderer is given, and what Helm prints."""
        command = [*self._command, *arguments, self.post_rendering("")]
        done = capture(command, env=self._env, cwd=self._folder)
        self._run.stop.check()
        if done.code:
            remedy = "Correct the chart, or the values that it is given."
            raise DunnageError(summary, detail=_message(done.stderr.splitlines()), remedy=remedy)
        return (self._folder / "rendered.yaml").read_text("utf-8"), done.stdout.decode()

    def change(
        self, arguments: Sequence[str | Path], on_tick: Callable[[], None] = lambda: None
    ) -> str | None:
        """Run a command that changes the cluster. Return why it failed, if it did."""
        run = self._run
        lock = run.step.places.engine_lock
        child = Child([*self._command, *arguments], self._env, self._folder, run.stop, lock)
        lines: list[str] = []
        code = child.run(self._folder / "helm.log", lines.append, on_tick)
        return (_message(lines) or f"Helm exited with code {code}.") if code else None


@contextmanager
def open_helm(run: Run, cluster: Cluster | None) -> Iterator[Helm]:
    folder = Path(tempfile.mkdtemp(dir=run.step.places.tmpdir, prefix="dunnage-helm-")).resolve()
    try:
        yield Helm(run, cluster, folder)
    finally:
        if not run.stop.abandoned:  # or Helm still reads it
            disk.remove_tree(folder)


def _message(lines: Sequence[str]) -> str:
    """Helm's error, without the log lines before it."""
    start = next((i for i, line in enumerate(lines) if line.startswith("Error: ")), 0)
    kept = (line for line in lines[start:] if not line.startswith("Use --debug flag"))
    return "\n".join(kept).strip().removeprefix("Error: ")
