"""The real engines accept what the bed serves, so that the other tests can rely on it."""

import os
import signal
import subprocess
import sys

from tests.bed import warm
from tests.bed.cli import Cli
from tests.bed.offline import network_namespace

WHEREABOUTS = """
import os, signal, sys
print(sys.argv, os.getcwd(), sorted(os.environ.items()), os.readlink("/proc/self/ns/net"))
print(os.umask(0), os.getsid(0) == os.getpid(), os.listdir("/proc/self/fd"), file=sys.stderr)
sys.stdout.flush()
os.kill(os.getpid(), signal.SIGTERM) if sys.argv[1] == "killed" else sys.exit(3)
"""


def test_a_forked_command_finds_itself_where_a_new_one_would(tmp_path):
    with network_namespace() as prefix:
        cli = Cli(tmp_path, {"GIVEN": "é", "HOME": None}, prefix)
        for ending, code in (("exit", 3), ("killed", -signal.SIGTERM)):
            cold, forked = (
                cli.finish(cli.spawn(*python, "-c", WHEREABOUTS, ending), code=code)
                for python in ([sys.executable], warm.python("dunnage", cli))
            )
            assert forked == cold
    for unlike in (Cli(tmp_path, {"PYTHONPATH": tmp_path}), Cli(tmp_path, prefix=("chroot", "/"))):
        assert warm.python("dunnage", unlike) == (sys.executable,)


def test_engine_installs_from_the_local_servers(programs, engine_name, registry, tmp_path):
    null = programs.provider("null", "3.2.4")
    published = registry.add_provider("acme/null", "3.2.4", null, origin="example.com")
    source = registry.add_module("acme/empty/null", "1.0.0", {"main.tf": "locals {}\n"})
    (tmp_path / "main.tf").write_text(f"""
        terraform {{
          required_providers {{
            null   = {{ source = "{published.address}" }}
            random = {{ source = "hashicorp/random" }}
          }}
        }}
        module "empty" {{ source = "{source}" }}
    """)
    (tmp_path / "cli.tfrc").write_text(f"""
        provider_installation {{
          filesystem_mirror {{ path = "{programs.provider_mirror}" }}
          network_mirror {{ url = "{registry.mirror_url}" }}
        }}
    """)

    done = subprocess.run(
        [programs.engine(engine_name), "init", "-no-color"],
        cwd=tmp_path,
        env={**os.environ, "TF_CLI_CONFIG_FILE": str(tmp_path / "cli.tfrc")},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert published.h1 in (tmp_path / ".terraform.lock.hcl").read_text()
