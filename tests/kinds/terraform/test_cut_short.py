"""Narrow moments, which the seeded trials of tests/chaos hit only now and then."""

import errno
import json
import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from dunnage.archive.content_store import ABANDONED_SECONDS, ContentStore
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.run.json_ui import STATE_DUMP, EngineReport
from dunnage.kinds.terraform.tfstate.errored import PRINTED, mend_errored_state
from dunnage.kinds.terraform.tfstate.force_unlock import NOT_RELEASED, Suspects, lock_left_by
from dunnage.kinds.terraform.tfstate.journal import rescue_printed_state
from dunnage.kinds.terraform.tfstate.managed import KeptState
from dunnage.state.stores import lock_holders
from dunnage.state.stores.open import open_store

KEY = "node/state.tfstate"


@pytest.fixture
def run(tmp_path):
    places = SimpleNamespace(engine_lock=None)
    step = SimpleNamespace(deployment="d", node="a", verb="plan", places=places)
    step.key = "node/{}".format
    return SimpleNamespace(step=step, store=open_store(tmp_path / "store"), emit=lambda _: None)


def state(serial):
    return json.dumps({"lineage": "l", "serial": serial}).encode()


def error(summary, detail=""):
    return {"diagnostic": {"severity": "error", "summary": summary, "detail": detail}}


@pytest.mark.parametrize("stranger", [False, True])
def test_a_version_that_was_stored_just_before_a_cut_is_no_conflict(stranger, run, tmp_path):
    workspace = SimpleNamespace(private=tmp_path, root=tmp_path)
    kept, put = KeptState(run, workspace), run.store.put
    kept.lay_out("state")

    def cut_after(*arguments, **keys):
        put(*arguments, **keys)
        raise OSError(errno.EIO, "cut")

    run.store.put = cut_after
    kept.file.write_bytes(state(1))
    with pytest.raises(OSError, match="cut"):
        kept.follow()
    run.store.put = put
    kept.file.write_bytes(state(3))  # the engine goes on
    if stranger:
        put(KEY, state(2), expected=run.store.get(KEY).version)
        with pytest.raises(DunnageError, match="two versions"):
            KeptState(run, workspace).recover()
    else:
        KeptState(run, workspace).recover()
    assert run.store.get(KEY).data == state(2 if stranger else 3)


def test_a_printed_state_replaces_a_truncated_one_unless_an_engine_has_run_since(tmp_path):
    journal, errored = tmp_path / "journal", tmp_path / "errored.tfstate"
    printed = '{"lineage":"l","serial":2,"outputs":{"n":{"value":0.10000000000000000001}}}'
    journal.write_text(f'{{"@message":"{STATE_DUMP}","state":{printed},"type":"log"}}\n')
    errored.write_text(printed[:20])
    rescue_printed_state(journal, tmp_path / PRINTED)
    mend_errored_state(errored, tmp_path)
    assert errored.read_text() == printed

    journal.write_text(journal.read_text() + '{"@message":"OpenTofu","type":"version"}\n')
    errored.write_text("")
    rescue_printed_state(journal, tmp_path / PRINTED)
    mend_errored_state(errored, tmp_path)
    assert not errored.exists()

    errored.write_text('{"lineage":"","serial":0}')  # Terraform's, of a backend's first state
    mend_errored_state(errored, tmp_path)
    assert errored.exists()


@pytest.mark.parametrize(
    ("code", "events", "suspected"),
    [
        (-9, [], True),
        (0, [error(NOT_RELEASED)], True),
        (1, [error("Error acquiring the state lock", "connection reset")], True),
        (1, [error("Error acquiring the state lock", "Lock Info:\n ID: theirs")], False),
        (1, [error("Invalid value")], False),
    ],
)
def test_only_a_lock_from_the_time_of_a_broken_command_is_freed(
    code, events, suspected, run, tmp_path
):
    def is_freed(created, host=""):
        who = f"me@{host or lock_holders.this_machine().name}"
        info = f"Lock Info:\n ID: 7\n Who: {who}\n Created: {created:%Y-%m-%d %H:%M:%S.%f %z} UTC"
        refused = EngineReport(
            "tofu plan", 1, events=[error("Error acquiring the state lock", info)]
        )
        return any(lock_left_by(each, refused, run) for each in Suspects(run, tmp_path).all())

    start, second = datetime.now(UTC) - timedelta(minutes=1), timedelta(seconds=1)
    Suspects(run, tmp_path).consider(EngineReport("tofu plan", code, events=events, started=start))
    assert is_freed(start + second) == suspected
    assert not is_freed(start + second, "elsewhere")
    assert not is_freed(start - second)
    assert not is_freed(datetime.now(UTC) + second)


def test_what_a_killed_writer_left_half_written_is_cleared_away(run, tmp_path):
    version = run.store.put(KEY, state(1), expected=None)
    (tmp_path / "store/node/.partial-1").write_text("secrets")
    run.store.delete(KEY, expected=version)
    assert not (tmp_path / "store/node").exists()

    content = ContentStore(tmp_path / "content")
    folder = content.path(content.add_bytes(b"unused").digest).parent
    for name in (".partial-old", ".partial-new"):
        (folder / name).touch()
    os.utime(folder / ".partial-old", (0, datetime.now(UTC).timestamp() - ABANDONED_SECONDS - 9))
    content.collect()
    assert [each.name for each in folder.iterdir()] == [".partial-new"]
