import fcntl
import os
import socket

import pytest

from dunnage.actions.commands import ActionContext, run_command
from dunnage.actions.environment import expand, with_programs
from dunnage.actions.settings import Action, Defaults, NetworkWait
from dunnage.actions.waits import wait_for_network
from dunnage.errors import DunnageError
from dunnage.process.redaction import Redactor
from dunnage.process.stop import Stop


@pytest.fixture
def shown():
    return []


@pytest.fixture
def run(tmp_path, shown):
    env = with_programs(os.environ, {}, tmp_path / "bin")
    listeners = {"show": lambda text, _: shown.append(text), "warn": shown.append}
    around = ActionContext(tmp_path, tmp_path, env, Stop(), Redactor(), **listeners)

    def run_action(cmd, variables=None, **keys):
        action = Action.model_validate({"cmd": cmd, **keys})
        return run_command(action, Defaults(), variables or {}, around)

    return run_action


def test_a_pattern_that_does_not_match_is_retried(run, tmp_path):
    cmd, sets = "echo >> n; wc -l < n", [{"name": "N", "pattern": "^3$"}]
    assert run(cmd, maxRetries=5, setVariables=sets).variables["N"].value == "3"
    with pytest.raises(DunnageError, match="failed 2 times: its output does not match"):
        run(cmd, maxRetries=1, setVariables=sets)


def test_a_time_out_ends_all_that_the_action_started(run, tmp_path):
    with pytest.raises(DunnageError, match="timed out after 1 s"):
        run("flock held sleep 600 >/dev/null 2>&1 & wait", maxTotalSeconds=1, maxRetries=3)
    with (tmp_path / "held").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_secret_is_masked_in_the_action_that_makes_it(run, shown):
    sets = [{"name": "KEY", "sensitive": True}]
    results = run("echo made hunter$((1+1)) >&2; echo hunter$((1+1))", setVariables=sets)
    assert results.variables["KEY"].value == "hunter2"
    assert shown == ["(sensitive)", "made (sensitive)"]


def test_mute_hides_a_failure_s_output(run, shown):
    with pytest.raises(DunnageError, match="exited with code 1\nIts output is hidden"):
        run("echo private; false; echo unreached", mute=True)
    assert shown == []


def test_long_lines_and_commands_are_whole(run, shown):
    long = "x" * 2_000_000
    results = run(f"printf {long}", {"ZARF_VAR_BIG": long}, setValues=[{"key": ".a.b"}])
    assert results.values == {"a": {"b": long}}
    assert shown == ["ZARF_VAR_BIG cannot be exported: it is over 128 KiB, or holds a NUL", long]
    with pytest.raises(DunnageError, match="cannot be exported"):
        run("echo $ZARF_VAR_BIG", {"ZARF_VAR_BIG": long})


def test_a_template_s_result_is_in_no_process_s_arguments(run, shown):
    run(": swordfish; tr '\\0' ' ' < /proc/$$/cmdline", template=True)
    assert " -e -c " in shown[0]
    assert "swordfish" not in shown[0]


def test_waits_expand_each_variable_once():
    names = {"ZARF_VAR_NAME": "$ZARF_VAR_NAMESPACE", "ZARF_VAR_NAMESPACE": "shop"}
    assert expand("${ZARF_VAR_NAME}/$ZARF_VAR_NAMESPACE/$X", names) == "$ZARF_VAR_NAMESPACE/shop/$X"


def test_network_waits(registry):
    def wait(protocol, address, code=0):
        network = NetworkWait(protocol=protocol, address=address, code=code)
        wait_for_network(network, timeout=0.1, stop=Stop())

    address = registry.add_file("/ready", "yes").removeprefix("https://")
    wait("https", address)
    wait("https", address + "-not", 404)
    wait("tcp", address.partition("/")[0])
    with pytest.raises(DunnageError, match="answered with status 404"):
        wait("https", address + "-not", 200)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(DunnageError, match="refused"):
            wait("tcp", f"127.0.0.1:{closed.getsockname()[1]}")
