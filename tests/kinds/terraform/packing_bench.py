"""A project on disk, and the ways to lint it, pack it and run what was packed."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

from dunnage import disk, host
from dunnage.archive.content_store import ContentStore
from dunnage.archive.tarball import pack_folder, unpack_folder
from dunnage.definition.document import dump_yaml
from dunnage.definition.load import load_definition
from dunnage.events import Note, Warned
from dunnage.hcl.zarf_tokens import substitute
from dunnage.kinds.terraform.pack.lint import lint_root
from dunnage.kinds.terraform.pack.pack import pack_root
from dunnage.kinds.terraform.packed import TREE, PackedRoot
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.protocol.pack import LintContext, PackContext
from dunnage.sources.fetcher import Fetcher
from dunnage.sources.lock import LockFile


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode()
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    done = subprocess.run(
        ["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True
    )
    return done.stdout.strip()


class Bench:
    def __init__(self, folder, engine="opentofu", programs=None):
        self.base, self.folder = folder, folder / "project"
        self.engine, self.programs = engine, programs
        self.folder.mkdir(parents=True)

    def write(self, files):
        write(self.folder, files)

    def repository(self, name, files, tag="v1"):
        """Commit and tag `files`, and return the repository's address."""
        folder = self.base / "repositories" / name
        write(folder, files)
        for command in (("init", "-q"), ("add", "."), ("commit", "-qm", tag), ("tag", tag)):
            git(folder, *command)
        return f"git::{folder.as_uri()}"

    def load(self, terraform, component=None, package=None):
        block = {"source": "./root", **terraform}
        data = {
            "kind": "ZarfPackageConfig",
            "metadata": {"name": "bench"},
            "engine": {"name": self.engine},
            **(package or {}),
            "components": [{"name": "infra", **(component or {}), "terraform": block}],
        }
        (self.folder / "dunnage.yaml").write_text(dump_yaml(data))
        blocks = {"terraform": TerraformSettings}
        definition = load_definition(self.folder, blocks=blocks, templates={})
        return definition.blocks["infra"]["terraform"], definition, definition.package.components[0]

    def lint(self, *, component=None, package=None, **terraform):
        settings, *context = self.load(terraform, component, package)
        return lint_root(settings, LintContext(*context))

    def pack(self, *, component=None, package=None, mirrors=None, platforms=None, **terraform):
        settings, *context = self.load(terraform, component, package)
        work = Path(tempfile.mkdtemp(dir=self.base, prefix="build-"))
        folder, scratch, shared = (disk.private_folder(work / name) for name in ("a", "b", "c"))
        events, lock_path = [], self.folder / "dunnage.lock"
        lock = LockFile.read(lock_path)
        fetcher = Fetcher(cache=host.cache_folder(), scratch=shared, lock=lock, emit=events.append)
        mirrors = mirrors or (str(self.programs.provider_mirror),)
        platforms = platforms or (host.this_platform(),)
        packed = pack_root(
            settings, PackContext(*context, folder, scratch, fetcher, platforms, mirrors)
        )
        lock.write(lock_path)
        disk.remove_tree(scratch)
        data = PackedRoot.model_validate(packed.data)
        return Built(self, folder, data, packed.carried, events, LockFile.read(lock_path), fetcher)


@dataclass
class Built:
    bench: Bench
    folder: Path
    data: PackedRoot
    carried: tuple
    events: list
    lock: LockFile
    fetcher: Fetcher

    @property
    def tree(self):
        return self.folder / TREE

    @property
    def root(self):
        return self.tree / self.data.root

    @property
    def files(self):
        """All but what `create` writes for the engine."""
        paths = (path for path in self.tree.rglob("*") if not path.is_dir())
        names = {path.relative_to(self.tree).as_posix() for path in paths}
        return {name for name in names if not name.endswith(("modules.json", ".lock.hcl"))}

    @property
    def providers(self):
        return {each.name: each.version for each in self.carried if each.role == "provider"}

    @property
    def notes(self):
        return [event.text for event in self.events if isinstance(event, Note)]

    @property
    def warnings(self):
        return [event.problem for event in self.events if isinstance(event, Warned)]

    def tar(self):
        store = ContentStore(self.folder.parent / "store")
        return store.path(pack_folder(self.folder, "infra", store).digest)

    def apply(self, **tokens):
        """Delete the sources, move the package, apply it from what it carries, give its outputs."""
        disk.remove_tree(self.bench.folder)
        disk.remove_tree(self.bench.base / "repositories")
        far = self.bench.base / "far" / "away"
        unpack_folder(self.tar(), far)
        disk.remove_tree(self.folder)
        for path in (far / TREE / name for name in self.data.templated):
            path.write_text(substitute(path.read_text(), tokens))
        mirror, content = disk.private_folder(far / "mirror"), self.fetcher.content
        for each in (each for each in self.carried if each.platform == host.this_platform()):
            folder = content.folder(each.files, each.links)
            if each.role == "engine":
                engine = folder / each.executable
            else:
                target = mirror / each.name / each.version / each.platform.replace("/", "_")
                ignore = shutil.ignore_patterns(".blobs")
                shutil.copytree(folder, target, copy_function=os.link, ignore=ignore)
        config = far / "cli.tfrc"
        config.write_text(
            f'provider_installation {{\n  filesystem_mirror {{\n    path = "{mirror}"\n  }}\n}}\n'
        )
        env = {"PATH": os.defpath, "TF_CLI_CONFIG_FILE": str(config), "CHECKPOINT_DISABLE": "1"}
        var_files = [f"-var-file={name}" for name in self.data.var_files]
        for arguments in (
            ("init", "-get=false", "-lockfile=readonly", "-input=false", *var_files),
            ("apply", "-auto-approve", "-input=false", *var_files),
            ("output", "-json"),
        ):
            done = subprocess.run(
                [engine, *arguments, "-no-color"],
                cwd=far / TREE / self.data.root,
                env=env,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
        return {name: output["value"] for name, output in json.loads(done.stdout).items()}


def packing_bench(folder, engine, programs, monkeypatch):
    """A bench whose builds find the real engines on PATH."""
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    return Bench(folder, engine, programs)
