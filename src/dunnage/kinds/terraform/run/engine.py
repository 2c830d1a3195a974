"""The bundled engine, set up to run in one workspace with only the bundled providers."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from dunnage.archive.content_store import Blob
from dunnage.archive.manifest import Carried
from dunnage.disk import real
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.engine_versions import takes
from dunnage.kinds.terraform.proxy.serving import ServedDownloads
from dunnage.kinds.terraform.run.cli_config import configure_engine
from dunnage.kinds.terraform.run.json_ui import EngineReport
from dunnage.kinds.terraform.run.provider_check import check_mirror
from dunnage.kinds.terraform.run.root import Root
from dunnage.kinds.terraform.run.stage import Workspace
from dunnage.kinds.terraform.tfstate.force_unlock import Suspects
from dunnage.process.capture import capture_group
from dunnage.process.child import Child
from dunnage.process.environment import credentials_in, short_path_to, withheld
from dunnage.process.go_runtime import go_settings
from dunnage.protocol.steps import Run

# These would move the data directory, or let providers come from somewhere else.
OURS_ALONE = ("TF_DATA_DIR", "TF_PLUGIN_CACHE_DIR", "TF_WORKSPACE", "TERRAFORM_CONFIG")
SET_FOR_EVERY_RUN = {"TF_IN_AUTOMATION": "1", "CHECKPOINT_DISABLE": "1"}


class Engine:
    def __init__(self, run: Run, root: Root, workspace: Workspace) -> None:
        self._run, self._workspace = run, workspace
        [self.carried] = root.carried("engine")
        self.reports: list[EngineReport] = []
        self.suspects = Suspects(run, workspace.private)
        self.downloads = ServedDownloads(run, root, workspace.private)
        self.folder = workspace.root
        """Where it runs."""
        self.program = self.path_of(self.carried)
        inherited = [each for each in run.step.inherited if each.role == "provider"]
        providers = reversed([*root.carried("provider"), *inherited])
        # Of two builds of one version, the first wins.
        self._providers = {
            f"{each.name}/{each.version}/{each.platform.replace('/', '_')}": each
            for each in providers
        }
        self.mirror = self._make_mirror()
        named = root.environment(run.ambient)
        self.withheld = withheld(run.ambient, named)
        root.secrets.extend(credentials_in(named))
        run.redactor.add(*root.secrets)
        programs = [*map(self.path_of, root.desired.tools), self.program]
        path = [*(str(each.parent) for each in programs), named.get("PATH", os.defpath)]
        tfrc = workspace.private / "engine.tfrc"
        self.env = {name: value for name, value in named.items() if name not in OURS_ALONE} | {
            "PATH": os.pathsep.join(path),
            "TMPDIR": str(short_path_to(run.step.places.tmpdir)),
            **configure_engine(run, self.carried.name, named, mirror=self.mirror, file=tfrc),
            **go_settings({**run.ambient, **named}),
            **SET_FOR_EVERY_RUN,
        }

    def takes(self, command: str, flag: str = "-var-file") -> bool:
        return takes(self.carried.name, self.carried.version, command, flag)

    def stream(
        self,
        *arguments: str,
        journal: Path | None = None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> EngineReport:
        """Run a command to its end. Its output stays only if it is given a `journal`."""
        report = EngineReport(" ".join([self.program.name, *arguments]))
        self.reports.append(report)

        def on_line(line: str) -> None:
            if event := report.read(line, self._run.step.node):
                self._run.emit(event)

        output = journal or self._workspace.private / "output.jsonl"
        try:
            report.code = self._child(arguments).run(output, on_line, on_tick)
        finally:
            if journal is None:
                output.unlink(missing_ok=True)
        self.suspects.consider(report)
        self.downloads.read_errors(report)
        return report

    def attach(self, arguments: Sequence[str], on_tick: Callable[[], None]) -> int:
        return self._child(arguments).run_attached(on_tick)

    def read(self, *arguments: str) -> bytes:
        """What a command that changes nothing prints. It may hold secrets, so no log gets it."""
        command, env = [str(self.program), *arguments], self.downloads.environment(self.env)
        done = capture_group(command, env=env, cwd=self.folder, stop=self._run.stop)
        if done.code != 0:
            self._run.stop.check()
            raise DunnageError(
                f"`{self.program.name} {' '.join(arguments[:2])}` failed",
                detail=done.stderr.strip(),
                remedy="Fix that, and run the same command again.",
            )
        return done.stdout

    def _child(self, arguments: Sequence[str]) -> Child:
        run, command = self._run, [str(self.program), *arguments]
        child = Child(command, self.env, self.folder, run.stop, run.step.places.engine_lock)
        return self.downloads.for_child(child)

    def path_of(self, program: Carried) -> Path:
        return self._run.content.folder(program.files, program.links) / program.executable

    def link_providers(self) -> bool:
        """Install the providers as `init` does."""
        try:
            for folder in self._providers:
                link = self.folder / ".terraform" / "providers" / folder
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.mirror / folder, target_is_directory=True)
        except OSError:  # Windows allows few accounts to make links
            return False
        return True

    def has_unchecked_providers(self) -> bool:
        """Whether something other than a link to the checked mirror is installed."""
        installed = (self.folder / ".terraform" / "providers").glob("*/*/*/*/*/")
        return not all(real(each).is_relative_to(real(self.mirror)) for each in installed)

    def _make_mirror(self) -> Path:
        """An unpacked mirror is linked to, not copied, so all roots share one file on disk."""
        files: dict[str, Blob] = {}
        links: dict[str, str] = {}
        for folder, provider in self._providers.items():
            files |= {f"{folder}/{name}": blob for name, blob in provider.files.items()}
            links |= {f"{folder}/{name}": target for name, target in provider.links.items()}
        mirror = self._run.content.folder(files, links)
        check_mirror(self._run.content, mirror, files, links)
        return mirror
