"""Running ansible-playbook over connections that dunnage has checked."""

from __future__ import annotations

import json
import shlex
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dunnage.plugin import (
    Change,
    Child,
    ChildOutput,
    Connection,
    DunnageError,
    Interrupted,
    Problem,
    Run,
    closed_environment,
    connect,
)

FOLDER = "ansible"
"""In the component's tar."""


@dataclass
class Outcome:
    changes: list[Change] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)


def play(run: Run, playbook: str, *, check: bool, wait: bool = True) -> Outcome:
    outcome, places = Outcome(), run.step.places
    try:
        with ExitStack() as stack:
            hosts = {
                name: _variables(stack.enter_context(connect(run, ssh, outcome.facts, wait=wait)))
                for name, ssh in run.step.desired.settings["hosts"].items()
            }
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=places.tmpdir)))
            (scratch / "hosts.json").write_text(json.dumps({"all": {"hosts": hosts}}))
            # The tag keeps Ansible from reading `{{` in a value as a template.
            inputs = json.dumps(run.step.desired.inputs, ensure_ascii=False)
            (scratch / "inputs.yml").write_text(f"!unsafe {inputs}", encoding="utf-8")
            _run(run, playbook, scratch, outcome, check=check)
    except Interrupted:
        raise
    except DunnageError as error:
        outcome.problems += error.about(location=run.locate("ansible")).problems
    return outcome


def _variables(connection: Connection) -> dict[str, Any]:
    return {
        "ansible_host": connection.alias,
        "ansible_connection": "ssh",
        "ansible_ssh_executable": connection.program,
        # This also drops Ansible's shared connections, which go by an alias that all hosts have.
        "ansible_ssh_args": shlex.join(("-F", str(connection.config))),
        "ansible_ssh_host_key_checking": True,
        "ansible_ssh_transfer_method": "piped",
        "ansible_pipelining": True,
    }


def _environment(run: Run, source: Path, scratch: Path) -> dict[str, str]:
    config = source / "ansible.cfg"
    if not config.exists():
        config = scratch / "empty.cfg"  # in place of the user's or the system's
        config.touch()
    return closed_environment(run.ambient, ("PYTHONPATH", *run.step.desired.pass_env)) | {
        "ANSIBLE_CONFIG": str(config),
        "ANSIBLE_HOME": str(scratch),
        "ANSIBLE_CALLBACK_PLUGINS": str(Path(__file__).with_name("callbacks")),
        "ANSIBLE_STDOUT_CALLBACK": "dunnage_lines",
        "ANSIBLE_PYTHON_INTERPRETER": "auto_silent",
        "ANSIBLE_LOCALHOST_WARNING": "false",
        "ANSIBLE_NOCOLOR": "true",
        "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",  # nothing may write in the component's files
        "SHELL": "/bin/sh",
    }


def _run(run: Run, playbook: str, scratch: Path, outcome: Outcome, *, check: bool) -> None:
    source = run.files() / FOLDER
    arguments = [sys.executable, "-P", "-m", "ansible.cli.playbook", str(source / playbook)]
    arguments += [f"--inventory={scratch}/hosts.json", f"--extra-vars=@{scratch}/inputs.yml"]
    seen: Counter[str] = Counter()
    failures: list[Problem] = []
    other: list[str] = []

    def hear(line: str) -> None:
        if not line.startswith('{"dunnage": '):
            other.append(line)
            return
        result = run.redactor.data(json.loads(line)["dunnage"])
        name = f"{result['host']}: {result['task']}"
        seen[name] += 1
        address = name if seen[name] == 1 else f"{name} ({seen[name]})"
        run.emit(ChildOutput(node=run.step.node, text=f"{address}: {result['state']}"))
        if result["state"] == "changed":
            outcome.changes.append(Change(address=address, type=result["module"], action="update"))
        elif result["state"] == "failed":
            summary = f"the task '{result['task']}' failed on {result['host']}"
            remedy = "Fix the cause, and run the command again."
            failures.append(Problem(summary, result["message"], remedy, run.locate("ansible")))

    env = _environment(run, source, scratch)
    child = Child([*arguments, *["--check"] * check], env, source, run.stop)
    code = child.run(scratch / "journal", hear, lambda: None)
    run.stop.check()
    if code and failures:  # with code 0, a `rescue` dealt with them
        outcome.problems += failures
    elif code or not seen:
        raise DunnageError(
            f"ansible-playbook exited with code {code}" if code else f"{playbook} ran no task",
            detail="\n".join(other[-20:]).replace(f"{source}/", "").strip(),
            remedy=f"Check {playbook}, and that its plays name the component's hosts.",
        )
