"""SSH respects the user's known_hosts."""

import subprocess

import pytest

from tests.bed.cli import package, write
from tests.bed.sshd import Sshd, new_key

pytestmark = pytest.mark.slow


def test_known_hosts_decides_before_a_first_contact(offline, tmp_path):
    home, name = tmp_path / "user", "[127.0.0.1]:2222"
    far = offline.with_env(SSH_AUTH_SOCK=None, HOME=home)
    sshd, other = Sshd(tmp_path / "machine", far.prefix, 2222), new_key(tmp_path / "other")
    authority, known = new_key(tmp_path / "ca"), home / ".ssh/known_hosts"
    signing = ["-q", "-s", tmp_path / "ca", "-I", "host", "-h", "-n", "127.0.0.1"]
    subprocess.run(["ssh-keygen", *signing, sshd.folder / "host.pub"], check=True)
    ran = sshd.home / "ran"

    def deploy(entries, deployment, code=0, **keys):
        ssh = {"host": "127.0.0.1", "port": "2222", "user": "deploy", "keyFile": str(sshd.key)}
        actions = {"onDeploy": {"after": [{"cmd": "touch ran", "ssh": ssh | keys}]}}
        component = {"name": "a", "required": True, "actions": actions}
        source = write(far.cwd / "src", {"dunnage.yaml": package(component)})
        write(home, {".ssh/known_hosts": entries + "\n"})
        subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
        before = known.read_text()
        ran.unlink(missing_ok=True)
        done = far("deploy", source, "--name", deployment, "-c", code=code)
        assert ran.exists() == (code == 0)
        assert known.read_text() == before
        return done.err

    with sshd.running():
        assert "that known_hosts gives" in deploy(f"{name} {other}", "one", code=1)
        assert "revokes" in deploy(f"@revoked * {sshd.host_key}", "one", code=1)
        assert "first contact" not in deploy(f"{name} {sshd.host_key}", "one")
        assert "first contact" in deploy(f"elsewhere.test {other}", "two")
        assert "another host key" in deploy(f"{name} {other}", "two", code=1)
        deploy(f"{name} {other}", "two", hostKeys=sshd.host_key)
    with (sshd.folder / "config").open("a") as config:
        config.write(f"HostCertificate {sshd.folder / 'host-cert.pub'}\n")
    with sshd.running():
        deploy(f"@cert-authority [127.0.0.*]:2222 {other}", "three", code=1)
        deploy(f"@cert-authority [127.0.0.*]:2222 {authority}", "three")
