"""Actions and the Ansible plugin, against a real sshd across the gap."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

import dunnage
from tests.bed.cli import EXAMPLES, Cli, package, root, wait_until, write
from tests.bed.sshd import Sshd

pytestmark = pytest.mark.slow

PLUGIN = EXAMPLES / "plugins" / "dunnage-ansible"
AWKWARD = """it's "$(touch ran)" `touch ran` \\n é\nsecond; line"""
MACHINE = """
    variable "key" { sensitive = true }
    resource "terraform_data" "machine" { input = { address = "127.0.0.1", port = 2222 } }
    output "address" { value = terraform_data.machine.output.address }
    output "port" { value = terraform_data.machine.output.port }
    output "key" {
      value     = var.key
      sensitive = true
    }
"""


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """A folder for PYTHONPATH, in which pip has installed the example with no index."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(PLUGIN, folder / "source")
    pip = Cli(folder, command=(sys.executable, "-m", "pip", "--isolated", "install"))
    flags = ("--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir")
    pip(*flags, "--disable-pip-version-check", "--target", folder / "site", source)
    return folder / "site"


@pytest.fixture
def far(offline):
    return offline.with_env(SSH_AUTH_SOCK=None, DUNNAGE_HOME=offline.cwd / "state 100%")


@pytest.fixture
def sshd(tmp_path, far):
    return Sshd(tmp_path / "machine", far.prefix, 2222)


def read_until(process, text):
    heard = ""
    while text not in heard:
        heard += (line := process.stderr.readline())
        assert line, heard
    return heard


def test_the_plugins_own_tests_pass(plugin, tmp_path):
    pytest_ = Cli(PLUGIN, {"PYTHONPATH": plugin}, command=(sys.executable, "-B", "-m", "pytest"))
    done = pytest_("-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}")
    assert "2 passed" in done.out


def test_terraform_then_ssh_then_ansible(project, cli, far, sshd, plugin):
    ssh = {key: f"${{{{ outputs.web.{key} }}}}" for key in ("port", "key")}
    ssh |= {"host": "${{ outputs.web.address }}", "user": "deploy"}
    upload = [
        {"source": "setup.sh", "target": "~/my bin/", "executable": True},
        {"source": "site", "target": "www"},
    ]
    run = {"ssh": ssh, "upload": upload, "cmd": "'my bin/setup.sh' '${{ stays.text }}'"}
    actions = {
        "onDeploy": {"after": [run | {"setVariables": [{"name": "WHO"}]}]},
        "onRemove": {"before": [{"ssh": ssh, "cmd": 'echo "$ZARF_VAR_WHO" > removed'}]},
    }
    inputs = {"key": "${{ vars.KEY }}"}
    configure = {
        "name": "motd",
        "required": True,
        "inputs": {"greeting": "${{ vars.NOTE }}"},
        "ansible": {"source": "play", "hosts": {"web1": ssh}},
    }
    task = {"name": "greet", "copy": {"dest": "~/motd", "content": "{{ greeting }}"}}
    play = {"hosts": "all", "gather_facts": False, "tasks": [task]}
    play["vars"] = {"ansible_python_interpreter": sys.executable}
    files = {
        "web/main.tf": MACHINE,
        "setup.sh": """
            #!/bin/sh
            printf %s "$ZARF_VAR_NOTE" > note; echo "$1" > argument; env > environment
            echo "$USER"
        """,
        "site/css/main.css": "a {}",
        "play/site.yml": [play],
    }
    variables = [
        {"name": "NOTE", "sensitive": True},
        {"name": "KEY", "type": "file", "sensitive": True},
    ]
    source = project(
        root("web", inputs=inputs, actions=actions), configure, files=files, variables=variables
    )
    archive = cli.with_env(PYTHONPATH=plugin).json("create", source, "-o", far.cwd)["path"]
    shutil.rmtree(source)
    flags = ("--set", f"KEY={sshd.key}", "--set", f"NOTE={AWKWARD}")
    bare, far = far, far.with_env(PYTHONPATH=plugin)
    missing = "'ansible' needs the plugin dunnage-ansible 0.1.0 or later, which is not installed"

    assert missing in bare("deploy", archive, "--confirm", *flags, code=1).err
    assert bare.json("status")["deployments"] == []

    deploying = far.start("deploy", archive, "--confirm", *flags)
    heard = read_until(deploying, "waiting for deploy@127.0.0.1 port 2222")
    home, key_line = sshd.home, sshd.key.read_text().splitlines()[2]
    with sshd.running():
        heard += far.finish(deploying).text
        assert (home / "note").read_text() == (home / "motd").read_text() == AWKWARD
        assert (home / "argument").read_text() == "${{ stays.text }}\n"
        assert (home / "www/css/main.css").read_text() == "a {}"
        assert (home / "www/css/main.css").stat().st_mode & 0o777 == 0o600
        assert not (home / "ran").exists()
        assert key_line not in heard + (home / "environment").read_text()
        assert "touch ran" not in heard

        (home / "motd").write_text("edited")
        plan = far.json("plan", archive, *flags)
        (node,) = (each for each in plan["nodes"] if each["kind"] == "ansible")
        assert [each["address"] for each in node["changes"]] == ["web1: greet"]
        assert "web1: greet" in far("drift", "demo", code=2).out
        assert (home / "motd").read_text() == "edited"
        far("drift", "demo", "--fix", "--confirm")
        assert (home / "motd").read_text() == AWKWARD

        assert missing in bare("drift", "demo", code=1).text
        assert missing in bare("remove", "demo", "--confirm", code=1).err
        assert not (home / "removed").exists()
        Path(archive).unlink()
        far("remove", "demo", "--confirm")
    assert (home / "removed").read_text() == "deploy\n"


def test_host_keys_are_checked_through_a_jump_host(tmp_path, far, sshd):
    bastion = Sshd(tmp_path / "bastion", far.prefix, 2223)
    jump = {"host": "127.0.0.1", "port": 2223, "user": "deploy", "keyFile": str(bastion.key)}
    ssh = {"host": "127.0.0.1", "port": 2222, "user": "deploy", "keyFile": str(sshd.key)}
    ssh["jump"] = jump | {"hostKeys": ["${{ vars.JUMP_KEY }}"]}
    actions = {
        "onDeploy": {"after": [{"ssh": ssh, "cmd": "touch deployed"}]},
        # Another node runs this one, after the record of the first is gone.
        "onRemove": {"after": [{"ssh": ssh, "cmd": "rm deployed"}]},
    }
    component = {"name": "a", "required": True, "actions": actions}
    definition = package(component, variables=[{"name": "JUMP_KEY"}])
    archive = dunnage.create(write(tmp_path / "src", {"zarf.yaml": definition}), output=far.cwd)
    assert "v999.0.0" in far("package", "inspect", "definition", archive).out
    deploy = ("deploy", archive, "--confirm", "--set")

    with bastion.running():
        with sshd.running():
            refused = far(*deploy, f"JUMP_KEY={sshd.host_key}", code=1).err
            assert "port 2223 does not have the host key that hostKeys gives" in refused
            assert not (sshd.home / "deployed").exists()
            far(*deploy, f"JUMP_KEY={bastion.host_key}")
            assert "direct-tcpip" in bastion.log.read_text()
        sshd.replace_host_key()
        with sshd.running():
            # The second attempt has only the records that the first one left.
            for _ in range(2):
                refused = far("remove", "demo", "--confirm", code=1).err
                assert "port 2222 does not have the host key that it had before" in refused
    assert (sshd.home / "deployed").exists()


def test_failures_and_interrupts(tmp_path, far, sshd):
    ssh = {"host": "127.0.0.1", "port": 2222, "user": "deploy", "keyFile": str(sshd.key)}

    def deploying(**action):
        actions = {"onDeploy": {"before": [{"ssh": ssh} | action]}}
        component = {"name": "a", "required": True, "actions": actions}
        files = {"zarf.yaml": package(component), "file": "x"}
        return "deploy", write(tmp_path / "src", files), "--confirm"

    assert "cannot reach deploy@" in far(*deploying(ssh=ssh | {"waitSeconds": 0}), code=1).err
    with sshd.running():
        failed = far(*deploying(cmd="echo why >&2; (exit 7); touch on", dir="~"), code=1).err
        assert "exited with code 7" in failed
        assert "why" in failed
        assert not (sshd.home / "on").exists()
        upload = [{"source": "file", "target": str(sshd.home)}]
        assert "it is a directory" in far(*deploying(upload=upload), code=1).err

        cmd = "sleep 600 & echo $! > pid; echo begun; wait"
        process = far.start(*deploying(cmd=cmd, env=["WORD=in-no-argument"]))
        read_until(process, "begun\n")
        stat = Path("/proc", (sshd.home / "pid").read_text().strip(), "stat")
        ours = (process.pid, int(stat.read_text().split()[3]))
        assert not [pid for pid in family(ours) if b"in-no-argument" in arguments(pid)]
        process.send_signal(signal.SIGINT)
        far.finish(process, code=1)
        wait_until(lambda: not arguments(stat.parent.name), "the remote command has ended")


def family(pids):
    for pid in pids:
        yield pid
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            yield from family(children.read_text().split())


def arguments(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return b""
