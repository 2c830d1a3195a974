"""Local git repositories."""

import subprocess


def commit_all(folder, tag="v1"):
    """Make `folder` a repository with one tagged commit, and return its URL."""
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    for command in (("init",), ("add", "."), ("commit", "-m", tag), ("tag", tag)):
        subprocess.run(["git", *identity, *command], cwd=folder, capture_output=True, check=True)
    return folder.as_uri()
