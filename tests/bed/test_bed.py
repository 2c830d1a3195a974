"""The real engines accept what the bed serves, so that the other tests can rely on it."""

import os
import subprocess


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
