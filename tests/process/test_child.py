import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dunnage.errors import DunnageError
from dunnage.process.capture import capture_group
from dunnage.process.child import Child
from dunnage.process.stop import Stop
from dunnage.system import native
from tests.bed.cli import wait_until


def test_each_program_holds_the_lock_itself_and_its_children_do_not(tmp_path):
    lock, pipes = tmp_path / "lock", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = ["/bin/sh", "-c", "sleep 600 & echo $!; read _"]
    with ThreadPoolExecutor(8) as pool:
        started = list(pool.map(lambda _: native.start_holding(lock, command, **pipes), range(16)))
    orphans = [int(each.stdout.readline()) for each in started]
    try:
        inode = f":{lock.stat().st_ino} "
        held = [line for line in Path("/proc/locks").read_text().splitlines() if inode in line]
        assert {int(line.split()[4]) for line in held} == {each.pid for each in started}
        assert native.is_held(lock)
        for each in started:
            with each:
                each.kill()
        assert not native.is_held(lock)
    finally:
        for pid in orphans:
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("captured", [False, True])
def test_what_a_killed_program_started_ends_with_it(captured, tmp_path):
    command = ["/bin/sh", "-c", "flock held sh -c 'kill -9 $0; sleep 600' $$ & wait"]
    env = {"PATH": os.defpath}
    if captured:
        code = capture_group(command, env=env, cwd=tmp_path, stop=Stop()).code
    else:
        code = Child(command, env, tmp_path, Stop()).run(tmp_path / "journal", print, lambda: None)
    assert code == -signal.SIGKILL
    with (tmp_path / "held").open() as held:
        wait_until(lambda: native.lock(held.fileno(), wait=False), "its children have ended")


def test_a_program_that_cannot_start_is_named_and_leaves_no_lock(tmp_path):
    child = Child([tmp_path / "absent"], {}, tmp_path, Stop(), tmp_path / "lock")
    with pytest.raises(DunnageError, match="cannot start absent"):
        child.run(tmp_path / "journal", print, lambda: None)
    assert not native.is_held(tmp_path / "lock")
