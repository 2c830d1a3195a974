"""Repositories, pushed to a real Gitea that stands where Zarf's would."""

import getpass
import socket
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

import dunnage
from dunnage.cluster.zarf.rewrites import rewrite_git_url
from dunnage.errors import DunnageError
from tests.bed.cli import package, wait_until, write
from tests.bed.programs import GITEA
from tests.e2e.servers import service_for, use_state
from tests.kinds.repos.history import commit, git, make_history, refs_of

pytestmark = pytest.mark.slow

USERS = {"zarf-git-user": "push-$ecret'1", "zarf-git-read-user": "pull-secret-2"}
STATE = {
    "address": "http://zarf-gitea-http.zarf.svc.cluster.local:3000",
    "pushUsername": "zarf-git-user",
    "pushPassword": USERS["zarf-git-user"],
    "pullUsername": "zarf-git-read-user",
    "pullPassword": USERS["zarf-git-read-user"],
}


@contextmanager
def gitea(programs, folder):
    """Yields its port."""
    programs.require(GITEA)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = f"""
        RUN_USER = {getpass.getuser()}
        I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
        [server]
        HTTP_ADDR = 127.0.0.1
        HTTP_PORT = {port}
        ROOT_URL = http://127.0.0.1:{port}/
        DISABLE_SSH = true
        OFFLINE_MODE = true
        LFS_START_SERVER = true
        [database]
        DB_TYPE = sqlite3
        [security]
        INSTALL_LOCK = true
        [repository]
        ENABLE_PUSH_CREATE_USER = true
        FORCE_PRIVATE = true
        [cron.update_checker]
        ENABLED = false
        """
    write(folder, {"app.ini": settings})
    command = [programs.bin / "gitea", "--work-path", folder, "--config", folder / "app.ini"]
    add_user = ("admin", "user", "create", "--must-change-password=false")
    users = [
        (*add_user, f"--username={name}", f"--password={password}", f"--email={name}@example.org")
        for name, password in USERS.items()
    ]
    for arguments in (("migrate",), *users):
        done = subprocess.run([*command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def answers():
        assert server.poll() is None, (folder / "output").read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/api/healthz").is_success
        return False

    with (folder / "output").open("w") as log:
        server = subprocess.Popen([*command, "web"], stdout=log, stderr=log)
    try:
        wait_until(answers, "Gitea answers")
        yield port
    finally:
        server.kill()
        server.wait()


def test_repositories_reach_zarfs_git_server(cluster, programs, tmp_path, monkeypatch):
    cluster.initialise()
    side = make_history(origin := tmp_path / "app")
    url, name = origin.as_uri(), cluster.namespace()
    options = {"kubeconfig": cluster.kubeconfig, "retries": 1}

    def create(*repos):
        definition = package({"name": "code", "required": True, "repos": list(repos)}, name=name)
        definition["metadata"]["uncompressed"] = True
        source = write(tmp_path / "src", {"zarf.yaml": definition})
        return dunnage.create(source, output=tmp_path, upgrade=True)  # the origin moves on

    def lacking(plan):
        changes = (change for node in plan.nodes for change in node.changes)
        return {each.address: [ref.path for ref in each.attributes] for each in changes}

    with (
        cluster.inside(),
        gitea(programs, tmp_path / "gitea") as port,
        service_for(cluster, "zarf", "zarf-gitea-http", 3000, port),
    ):
        reader = f"http://zarf-git-read-user:{STATE['pullPassword']}@127.0.0.1:{port}"
        copy = rewrite_git_url(reader, "zarf-git-user", url)
        first = create(url, f"{url}@v1", f"{url}@{side}").rename(tmp_path / "first.tar")
        use_state(monkeypatch)
        with pytest.raises(DunnageError, match="names no git server"):
            dunnage.plan(first, **options)
        use_state(monkeypatch, gitServer=STATE)
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(tmp_path))
            with pytest.raises(DunnageError, match="needs git"):
                dunnage.plan(first, **options)

        assert dunnage.deploy(first, confirm=True, **options).total == {"push": 3}
        assert set(refs_of(tmp_path, copy)) == {*refs_of(origin), "zarf-ref-v1", f"zarf-ref-{side}"}
        # Gitea chooses the default branch from a queue, after it has answered the push.
        head = wait_until(lambda: git(tmp_path, "ls-remote", "--symref", copy, "HEAD"), "a HEAD")
        assert "refs/heads/trunk" in head.split("\n")[0]
        assert lacking(dunnage.plan(first, **options)) == {}

        newest = commit(origin, "third")
        upgraded = dunnage.deploy(create(url), confirm=True, **options)
        assert lacking(upgraded.plan) == {url: ["refs/heads/trunk"]}
        assert lacking(dunnage.plan(first, **options)) == {}  # the server is ahead of it

        git(origin, "commit", "--amend", "-m", "rewritten")
        with pytest.raises(DunnageError, match="would overwrite history"):
            dunnage.deploy(create(url), confirm=True, **options)
        use_state(monkeypatch, gitServer=STATE | {"pushPassword": "not-the-password"})
        with pytest.raises(DunnageError, match="Authentication failed") as refused:
            dunnage.plan(first, **options)
        assert "not-the-password" not in str(refused.value)

        assert dunnage.remove(name, confirm=True, **options).ok
        assert refs_of(tmp_path, copy)["trunk"] == newest

        # A password in a definition's URL opens a private repository, and is not packed.
        private = create(f"{copy}@v1")
        assert STATE["pullPassword"].encode() not in private.read_bytes()
        use_state(monkeypatch, gitServer=STATE)
        assert dunnage.deploy(private, confirm=True, **options).total == {"push": 1}
