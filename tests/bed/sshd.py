"""Debian's OpenSSH server, with its own keys, configuration and accounts, in a test's network."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.bed.cli import wait_until
from tests.bed.programs import ROOT

_UNPACKED = ROOT / "openssh-server"
_SSHD = _UNPACKED / "usr" / "sbin" / "sshd"
# Mounts of its own give it the accounts and the /run/sshd that it needs, and change neither.
_START = 'mount --bind "$0" /etc/passwd; mount -t tmpfs none /run; mkdir /run/sshd; exec "$@"'


def unpack_sshd():
    """Installing it would write keys to /etc/ssh, and start a service now or at the next boot."""
    if _SSHD.exists() or not shutil.which("apt-get"):
        return
    ROOT.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        download = ["apt-get", "-qq", "download", "openssh-server", "libwrap0"]
        if subprocess.run(download, cwd=folder, check=False).returncode and os.geteuid() == 0:
            subprocess.run(["apt-get", "-qq", "update"], check=False)
            subprocess.run(download, cwd=folder, check=False)
        for package in sorted(Path(folder).glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, _UNPACKED], check=True)


def new_key(path):
    """Returns the public half."""
    for each in (path, path.with_suffix(".pub")):
        each.unlink(missing_ok=True)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text().strip()


class Sshd:
    """The user `deploy` logs in with `key`, and has the folder `home`."""

    def __init__(self, folder, prefix, port):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("the test sshd needs root on Linux")
        if not (_SSHD.exists() and shutil.which("ssh")):
            pytest.skip("the test sshd needs `python -m tests.bed.cluster packages`")
        self.folder, self.prefix, self.port = folder, prefix, port
        self.home, self.key, self.log = folder / "home", folder / "user", folder / "log"
        self.home.mkdir(parents=True)
        new_key(self.key)
        self.replace_host_key()
        accounts = f"deploy:*:0:0::{self.home}:/bin/sh\nsshd:*:65534:65534::/run/sshd:/bin/false\n"
        (folder / "passwd").write_text(accounts)
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "AuthenticationMethods": "publickey",
            "StrictModes": "no",
            "PidFile": "none",
            "LogLevel": "DEBUG",
        }
        # From 9.8 on, the server is several programs.
        for helper in _UNPACKED.glob("usr/lib/openssh/sshd-*"):
            if helper.name in ("sshd-session", "sshd-auth"):
                settings[f"Sshd{helper.name[5:].title()}Path"] = helper
        (folder / "config").write_text("".join(f"{k} {v}\n" for k, v in settings.items()))

    def replace_host_key(self):
        self.host_key = new_key(self.folder / "host")

    @contextmanager
    def running(self):
        self.log.write_text("")
        start = ["unshare", "--mount", "sh", "-ec", _START, self.folder / "passwd"]
        server = [_SSHD, "-D", "-f", self.folder / "config", "-E", self.log]
        libraries = os.pathsep.join(map(str, _UNPACKED.glob("usr/lib/*-linux-*")))
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH": libraries}
        command = [*self.prefix, *start, *server]
        with subprocess.Popen(command, env=env, start_new_session=True) as process:

            def listening():
                assert process.poll() is None, self.log.read_text()
                return "Server listening" in self.log.read_text()

            try:
                wait_until(listening, "sshd listens")
                yield self
            finally:
                process.terminate()
