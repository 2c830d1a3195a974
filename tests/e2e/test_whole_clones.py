"""Git LFS files and submodules of `repos`, from `create` to a clone of the server's copy."""

import json
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import dunnage
from dunnage.cluster.zarf.rewrites import rewrite_git_url
from dunnage.errors import DunnageError
from dunnage.kinds.repos.lfs_push import LfsServer
from dunnage.packager.mirror import mirror
from dunnage.process.stop import Stop
from tests.bed.cli import Cli, package, write
from tests.bed.programs import GIT_LFS
from tests.e2e.test_repos import USERS, gitea
from tests.kinds.repos.history import commit, git


def repository(folder, files=(), **submodules):
    folder.mkdir(parents=True)
    write(folder, dict(files))
    git(folder, "init", "--initial-branch=main")
    for path, url in submodules.items():
        git(folder, "-c", "protocol.file.allow=always", "submodule", "add", url, path)
    commit(folder, folder.name)
    return folder.as_uri()


def create(folder, *repos, **options):
    definition = package({"name": "code", "required": True, "repos": list(repos)})
    return dunnage.create(
        write(folder / "src", {"zarf.yaml": definition}), output=folder, **options
    )


@pytest.mark.slow
def test_a_clone_in_the_air_gap_is_whole(programs, tmp_path, monkeypatch):
    programs.require(GIT_LFS)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    git(tmp_path, "lfs", "install", "--skip-repo")
    near, large = tmp_path / "near", {".gitattributes": "*.bin filter=lfs -text\n"}
    deep = repository(near / "deep", {"d": "deep"})
    repository(near / "lib", large | {"l.bin": "of lib"}, deep=deep)
    url = repository(near / "app", large | {"a.bin": "old"}, lib="../lib")
    write(near / "app", {"a.bin": "new"})
    commit(near / "app", "second")
    commit(near / "lib", "not pinned")
    said = []
    archive = create(tmp_path, url, on_event=said.append)
    (warning,) = (each for each in said if "a recursive clone" in str(each))
    assert deep in warning.problem.summary
    (listed,) = dunnage.sbom(archive)["components"]
    assert [each["name"] for each in listed["components"]] == ["lib", "deep"]

    user, password = next(iter(USERS.items()))
    with gitea(programs, tmp_path / "gitea") as port:
        address, events = f"http://127.0.0.1:{port}", []
        server = {"git": {"address": address, "pushUsername": user, "pushPassword": password}}
        mirror(archive, server, on_event=events.append)
        # From the server, `lib` comes with the login of `app`, and may not name a local path.
        source = address.replace("//", f"//{user}:{password}@")
        shutil.rmtree(near / "lib")
        with pytest.raises(DunnageError) as refused:
            create(tmp_path / "onward", rewrite_git_url(source, user, url))
        (problem,) = refused.value.problems
        assert "transport 'file' not allowed" in problem.detail
        assert password not in str(problem)
        shutil.rmtree(near)
        (advice,) = (e.problem.remedy for e in events if "insteadOf" in str(e))
        redirect = advice.split()[4]
        login = f"credential.helper=!f() {{ echo username={user}; echo password=$PASSWORD; }}; f"
        monkeypatch.setenv("PASSWORD", password)
        copy = rewrite_git_url(address, user, url)
        git(tmp_path, "-c", login, "-c", redirect, "clone", "--recursive", copy, "far")
        far = tmp_path / "far"
        found = [(far / name).read_text() for name in ("a.bin", "lib/l.bin", "lib/deep/d")]
        assert found == ["new", "of lib", "deep"]
        git(far, "-c", login, "checkout", "HEAD~")
        assert (far / "a.bin").read_text() == "old"


@pytest.mark.slow
def test_lfs_files_that_the_origin_has_lost(programs, tmp_path, monkeypatch):
    programs.require(GIT_LFS)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    git(tmp_path, "lfs", "install", "--skip-repo")
    url = repository(app := tmp_path / "app", {".gitattributes": "*.bin filter=lfs", "a.bin": "a"})
    shutil.rmtree(app / ".git/lfs/objects")
    with pytest.raises(DunnageError, match="cannot fetch the Git LFS files") as refused:
        create(tmp_path, url)
    assert refused.value.problems[0].detail.startswith("a.bin\n")
    commit(write(app, {"a.bin": "newer"}), "second")
    events = []
    create(tmp_path, url, on_event=events.append)
    assert "only other refs or older commits" in str(events)


def test_a_submodule_that_cannot_be_fetched(tmp_path):
    url = repository(tmp_path / "app", lib=repository(tmp_path / "lib"))
    shutil.rmtree(tmp_path / "lib")
    with pytest.raises(DunnageError, match="a submodule of"):
        create(tmp_path, url)
    events = []
    create(tmp_path, url, zarf_spelling=True, on_event=events.append)
    assert any("cannot clone" in str(each) for each in events)
    git(tmp_path / "app", "tag", "old")
    git(tmp_path / "app", "rm", "lib")
    commit(tmp_path / "app", "without it")
    events.clear()
    create(tmp_path, url, upgrade=True, on_event=events.append)
    assert any("cannot clone" in str(each) for each in events)


@contextmanager
def serving(answer):
    """Yields its address, and the logins that came with each path."""
    seen = {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen[self.path] = self.headers["Authorization"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_PUT = do_POST  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", seen
        server.shutdown()


def test_uploads_use_the_tunnel_and_the_login_stays_with_the_git_server(tmp_path):
    (file := tmp_path / ("a" * 64)).write_text("content")
    with serving({}) as (storage, at_storage), serving({}) as (in_cluster, past_tunnel):
        actions = {"upload": {"href": f"{storage}/put"}, "verify": {"href": f"{in_cluster}/verify"}}
        with serving({"objects": [{"oid": file.name, "actions": actions}]}) as (tunnel, at_git):
            server = LfsServer(f"{tunnel}/me/app", in_cluster, ("me", "secret"), False, Stop())
            assert server.upload([file])
    assert (at_storage, past_tunnel) == ({"/put": None}, {})
    assert list(at_git) == ["/me/app.git/info/lfs/objects/batch", "/verify"]
    assert all(at_git.values())


def test_zarfs_spelling_gives_zarfs_clone_and_the_same_checksums_on_any_day(tmp_path):
    url = repository(source := tmp_path / "app", {"README.md": "read me"})
    (source / "link").symlink_to("/elsewhere")
    commit(source, "link")
    definition = package({"name": "code", "repos": [url]})
    cli = Cli(write(tmp_path / "src", {"zarf.yaml": definition}))
    for day in (1, 2):
        cli.with_env(SOURCE_DATE_EPOCH=day * 86400)("package", "create", "-o", day, "--confirm")
        (archive,) = (cli.cwd / str(day)).iterdir()
        assert dunnage.sbom(archive)["metadata"]["timestamp"] == f"1970-01-0{day + 1}T00:00:00Z"
        cli("tools", "archiver", "decompress", archive, tmp_path / str(day), "--unarchive-all")
    assert len({(tmp_path / day / "checksums.txt").read_text() for day in "12"}) == 1
    (clone,) = tmp_path.glob("1/components/code/repos/*")
    assert [(clone / name).read_text() for name in ("README.md", "link")] == [
        "read me",
        "/elsewhere",
    ]
    assert "online-upstream/main" in git(clone, "branch", "--remotes")
