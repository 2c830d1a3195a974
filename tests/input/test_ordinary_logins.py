"""Keeping a login secret changes nothing else."""

import os
import subprocess

from dunnage.process.environment import backend_credentials
from dunnage.sources.logins import moving_login


def test_repositories_on_one_server_keep_their_own_logins(tmp_path):
    env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    paths = {"one": "team/a.git", "two": "team/b.git", "three": "My%20Team/_git/c"}
    for password, path in paths.items():
        _, env = moving_login(f"git::https://u:{password}@127.0.0.1:1/{path}//vpc?ref=v1", env)
    for password, path in paths.items():
        asked = f"url=https://127.0.0.1:1/{path}/\n"
        answer = subprocess.check_output(
            ["git", "credential", "fill"], input=asked, env=env, cwd=tmp_path, text=True
        )
        assert f"password={password}\n" in answer


def test_where_a_backend_keeps_the_state_is_no_secret():
    config = {"key": "prod/vpc.tfstate", "secret_suffix": "platform", "secret_key": "hunter2222"}
    assert backend_credentials(config) == ["hunter2222"]
