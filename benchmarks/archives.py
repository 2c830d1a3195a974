"""Creating, reading and unpacking a package of the AWS provider and OpenTofu."""

import hashlib
import os
import shutil
import threading
import time
from dataclasses import replace

from benchmarks.measuring import DUNNAGE, MEMORY_MB, Row, faster, in_turn, run, shown, within
from dunnage import disk
from tests.bed.cli import package, root, write
from tests.bed.programs import Programs

_IDLE = 'output "answer" {\n  value = 42\n}\n'


def measure(bench):
    site = Site(bench)
    yield from creating(site)
    yield from inspecting(site)
    yield from deploying(site)
    yield from sharing(site)
    yield from tenfold(site)


class Site:
    """The payload, and the commands that all rows are made of."""

    def __init__(self, bench):
        self.bench, self.folder = bench, bench.folder
        self.name, self.version = ("null", "3.2.4") if bench.trial else ("aws", "6.46.0")
        programs = Programs()
        programs.require(f"terraform-provider-{self.name}=={self.version}")
        self.provider = next(programs.provider(self.name, self.version).iterdir())
        self.payload = [self.provider, programs.engine("opentofu")]
        self.size = sum(path.stat().st_size for path in self.payload)
        self.code = (
            f"terraform {{\n  required_providers {{\n    {self.name} = "
            f'{{ version = "{self.version}" }}\n  }}\n}}\n{_IDLE}'
        )
        self.scratch, self.cache, self.state = (self.folder / n for n in ("tmp", "cache", "state"))
        self.scratch.mkdir()
        self.env = bench.env(TMPDIR=self.scratch)
        self.plain = self.folder / "plain.tar.zst"

    def project(self, name, code, roots=1, required=1, **keys):
        names = [f"root{number}" for number in range(roots)]
        components = [root(each, {"passEnv": ["TF_LOG", "TF_LOG_PATH"]}) for each in names]
        for component in components[required:]:
            component["required"] = False
        mirrors = [str(Programs.provider_mirror)]
        definition = package(*components, name=name, providerMirrors=mirrors, **keys)
        files = {"dunnage.yaml": definition} | {f"{each}/main.tf": code for each in names}
        return write(self.folder / name, files)

    def clear(self, *paths):
        """Nobody is timed while the disk is busy with what the one before left."""
        for path in paths:
            disk.remove_tree(path)
        os.sync()

    def dunnage(self, *arguments, **settings):
        return run(DUNNAGE, *arguments, env=self.env | settings, cwd=self.folder)

    def create(self, project, *cleared):
        self.clear(project / "out", *cleared)
        return self.dunnage("create", project, "--skip-validate", "--output", project / "out")

    def deploy(self, project, *cleared, **settings):
        self.clear(*cleared)
        return self.dunnage("deploy", archive_of(project), "--confirm", **settings)

    def shell(self, script, *arguments):
        return run("bash", "-o", "pipefail", "-c", script, "-", *arguments, env=self.env)

    def zarf(self, *arguments):
        return run(self.bench.zarf, "package", *arguments, env=self.env, cwd=self.folder)

    def in_turn(self, *, zarf=None, **contenders):
        peer = {"zarf": zarf} if zarf and self.bench.zarf else {}
        return in_turn(self.bench.rounds, contenders | peer)


def archive_of(project):
    (archive,) = (project / "out").glob("*.tar.zst")
    return archive


def inodes(*folders):
    """Each file once, however many names it has."""
    paths = (os.path.join(at, name) for f in folders for at, _, ns in os.walk(f) for name in ns)  # noqa: PTH118
    found = {}
    for path in paths:
        try:
            status = os.lstat(path)
        except FileNotFoundError:  # a command is at work there
            continue
        found[status.st_ino] = status
    return found


def memory(work, ours):
    target = f"under {MEMORY_MB} MB"
    return Row(work, shown(ours), "", f"{ours.peak_mb:.0f} MB", target, ours.peak_mb < MEMORY_MB)


def creating(site):
    project = site.project("large", site.code)
    placed = [
        {"source": str(path), "target": str(site.folder / "placed" / path.name)}
        for path in site.payload
    ]
    component = {"name": "payload", "required": True, "files": placed}
    peer = write(site.folder / "zarf", {"zarf.yaml": package(component)})

    def floor():
        site.clear(site.plain)
        names = [path.relative_to("/") for path in site.payload]
        return site.shell('tar -C / -c "${@:2}" | zstd -3 -T0 > "$1"', site.plain, *names)

    def zarf():
        site.clear(peer / "out")
        return site.zarf("create", peer, "--output", peer / "out", "--skip-sbom", "--confirm")

    def edited():
        with (project / "root0/main.tf").open("a") as code:
            code.write(f"# {time.time_ns()}\n")
        return site.create(project)

    floor()  # brings the payload into the page cache for all
    times = site.in_turn(
        cold=lambda: site.create(project, site.cache, project / "dunnage.lock"),
        edited=edited,
        floor=floor,
        flush=lambda: site.shell('sync "$1"', site.plain),
        zarf=zarf,
    )
    site.shell('zstd -dc "$1" | tar -t > /dev/null', archive_of(project))
    work, cold = "`create`, cold cache", times["cold"]
    yield within(work, cold, "`tar | zstd -3 -T0`", times["floor"], 1.2)
    flushed = replace(times["floor"], seconds=times["floor"].seconds + times["flush"].seconds)
    yield within(work, cold, "the same, then flushed to disk as dunnage's is", flushed, 1.2)
    yield faster(work, cold, "Zarf, no SBOM", times.get("zarf"), 2.8)
    ours, plain = archive_of(project).stat().st_size, site.plain.stat().st_size
    yield Row(
        "Size of the archive",
        f"{ours / 1e6:.1f} MB",
        f"`tar | zstd -3 -T0`: {plain / 1e6:.1f} MB",
        f"{ours / plain - 1:+.1%}",
        "at most 3% larger",
        0.9 < ours / plain <= 1.03,
    )
    yield faster("`create` after one `.tf` edit", times["edited"], "Zarf", times.get("zarf"), 11)
    yield memory("Memory of `create`", cold)


def inspecting(site):
    tiny = {"name": "note", "files": [{"source": "note", "target": "note"}]}
    small = write(site.folder / "small", {"dunnage.yaml": package(tiny), "note": "text"})
    site.create(small)
    times = site.in_turn(
        large=lambda: site.dunnage("inspect", archive_of(site.folder / "large")),
        small=lambda: site.dunnage("inspect", archive_of(small)),
        zarf=lambda: site.zarf("inspect", "definition", archive_of(site.folder / "zarf")),
    )
    assert "root0" in times["large"].output
    yield within("`inspect`", times["large"], "a package of one small file", times["small"], 1.25)
    yield faster("`inspect`", times["large"], "Zarf", times.get("zarf"), 15)


def carrying(site, name, path, digest):
    """An idle root, with a file as its tool: that is verified and unpacked, and never started."""
    tool = {"name": "payload", "source": str(path), "shasum": digest.hexdigest()}
    backend = 'terraform {\n  backend "local" {}\n}\n'  # so that a first deploy needs `init`
    return site.project(name, backend + _IDLE, tools=[tool])


def digest_of(path):
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256")


def deploying(site):
    project = carrying(site, "idle", site.provider, digest_of(site.provider))
    plain = site.folder / "plain"
    site.create(project)

    def floor():
        site.clear(plain)
        plain.mkdir()
        return site.shell('zstd -dc "$1" | tar -x -C "$2"', site.plain, plain)

    def zarf():
        site.clear(site.folder / "placed")
        return site.zarf("deploy", archive_of(site.folder / "zarf"), "--confirm")

    def first():
        return site.deploy(project, site.state, site.cache)

    times = site.in_turn(first=first, floor=floor, zarf=zarf)
    assert sum(each.st_size for each in inodes(site.state).values()) >= site.size
    work = "Verify and unpack: a whole first deploy"
    yield within(work, times["first"], "`zstd -d | tar x`", times["floor"], 1.4)
    yield faster(work, times["first"], "Zarf", times.get("zarf"), 3.5)
    yield memory("Memory of `deploy`", times["first"])
    site.clear(plain, site.folder / "placed", site.state)

    log = site.folder / "engine.log"
    logging = {"TF_LOG": "info", "TF_LOG_PATH": str(log)}
    folders = (site.state, site.cache, site.scratch)
    with DiskWatch(*folders) as watch:
        site.deploy(project, **logging)
    yield Row(
        "Most disk in use during a first deploy",
        f"{watch.peak / 1e6:.0f} MB",
        f"unpacked: {site.size / 1e6:.0f} MB",
        f"{watch.peak / site.size:.2f} x",
        "under 1.1 x",
        watch.peak < 1.1 * site.size,
    )

    def blobs():
        return {(n, s.st_mtime_ns) for n, s in inodes(site.state / "content/sha256").items()}

    def started(command):
        lines = log.read_text().splitlines()
        return sum("CLI command args" in line and f'{{"{command}"' in line for line in lines)

    before = blobs()
    assert started("init") == 1
    log.unlink()
    second = site.deploy(project, **logging)
    assert started("plan")
    unpacked, inits = len(blobs() - before), started("init")
    result = f"{unpacked} unpacked, {inits} `init`"
    yield Row("Second deploy", shown(second), "", result, "none", not unpacked and not inits)
    site.clear(project, site.state)


def sharing(site):
    """Few are deployed, as the engine spends over ten seconds on this provider in each root."""
    count, deployed = 3 if site.bench.trial else 20, 2
    project = site.project("shared", site.code, roots=count, required=deployed)
    site.create(project)
    listing = site.shell('zstd -dc "$1" | tar -tv', archive_of(project)).output.splitlines()
    size = site.provider.stat().st_size
    packed = sum(int(line.split()[2]) == size for line in listing)
    done = site.deploy(project, site.cache)
    assert len(list(site.state.glob("**/.terraform.lock.hcl"))) >= deployed
    files = inodes(site.state, site.cache, site.scratch).values()
    copies = sum(each.st_size == size for each in files)
    used = sum(each.st_blocks * 512 for each in files)
    yield Row(
        f"{count} roots that share the provider, {deployed} deployed (one run)",
        shown(done),
        "",
        f"{packed} in the archive, {copies} on disk, {used / 1e6:.0f} MB in all",
        "one copy in each",
        packed == copies == 1 and used < 1.1 * site.size,
    )
    site.clear(project, site.state)


def tenfold(site):
    """One file, the hardest case for memory: the real provider, and then a hole."""
    giant = site.folder / "giant"
    shutil.copyfile(site.provider, giant)
    digest, zeros = digest_of(giant), bytes(1 << 20)
    size = giant.stat().st_size
    while size < 10 * (giant.stat().st_size if site.bench.trial else site.size):
        digest.update(zeros)
        size += len(zeros)
    os.truncate(giant, size)
    project = carrying(site, "tenfold", giant, digest)
    yield memory("Memory of `create`, tenfold (one run)", site.create(project, site.cache))
    done = site.deploy(project, site.cache)
    assert size in {each.st_size for each in inodes(site.state).values()}
    yield memory("Memory of `deploy`, tenfold (one run)", done)
    site.clear(giant, project, site.state)


class DiskWatch:
    """The most that some folders held at one time, in blocks of the disk."""

    def __init__(self, *folders):
        self._folders, self._ended, self.peak = folders, threading.Event(), 0
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._thread.join()

    def _watch(self):
        while not self._ended.wait(0.02):
            used = sum(each.st_blocks * 512 for each in inodes(*self._folders).values())
            self.peak = max(self.peak, used)
