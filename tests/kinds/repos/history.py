"""A small repository with branches and tags."""

import subprocess


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    command = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, text):
    (folder / "note").write_text(text)
    git(folder, "add", ".")
    git(folder, "commit", "-m", text)
    return git(folder, "rev-parse", "HEAD")


def make_history(folder):
    """`trunk` has the tag `v1` and one commit more. Returns the tip of `release/1`."""
    folder.mkdir()
    git(folder, "init", "--initial-branch=trunk")
    (folder / "outside").symlink_to("/etc/hostname")
    commit(folder, "first")
    git(folder, "tag", "--annotate", "-m", "one", "v1")
    git(folder, "switch", "--create", "release/1")
    side = commit(folder, "side")
    git(folder, "switch", "trunk")
    commit(folder, "second")
    return side


def refs_of(folder, url="."):
    lines = git(folder, "ls-remote", "--refs", "--heads", "--tags", url).splitlines()
    return {line.split()[1].split("/", 2)[2]: line.split()[0] for line in lines}
