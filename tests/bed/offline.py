"""The far side of an air gap: only loopback, an empty cache, and no engine on PATH."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.bed.cli import Cli

_CARRIED = {"tofu", "terraform", "terragrunt", "helm", "yq"}
_HOLD = """
import fcntl, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
print(*(name for _, name in socket.if_nameindex()), flush=True)
sys.stdin.read()
"""


def plain_path(folder):
    """Fill `folder` with the system's commands, less those that a package has to bring."""
    for program in (each for place in ("/usr/bin", "/bin") for each in Path(place).iterdir()):
        if program.name not in _CARRIED and not os.path.lexists(folder / program.name):
            (folder / program.name).symlink_to(program)
    return folder


@contextmanager
def network_namespace():
    """Yield the command prefix that enters it. It ends when its holder's input closes."""
    unshare, nsenter = shutil.which("unshare"), shutil.which("nsenter")
    if not (unshare and nsenter):
        pytest.skip("a network namespace needs Linux, with unshare and nsenter")
    as_user = os.getuid() != 0
    command = [unshare, "--net", *["--map-root-user"] * as_user, sys.executable, "-c", _HOLD]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if "lo" not in holder.stdout.readline().split():
            pytest.skip(f"cannot make a network namespace: {holder.stderr.read().strip()}")
        user = ("--user", "--preserve-credentials") * as_user
        yield (nsenter, f"--target={holder.pid}", "--net", *user)


def far_side(folder, path, prefix):
    (folder / "home").mkdir()
    env = {
        "PATH": path,
        "HOME": folder / "home",
        "DUNNAGE_HOME": folder / "state",
        "DUNNAGE_CACHE": folder / "cache",
        "DUNNAGE_CONDA_CHANNEL": None,
    }
    return Cli(folder, env, prefix)
