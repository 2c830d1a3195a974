"""What an encrypted store looks like without its key, and what its workspaces keep."""

import hashlib
import json
from http import HTTPStatus

import pytest

import dunnage
from dunnage.archive.content_store import ContentStore
from dunnage.kinds.terraform.tfstate.working_copies import wipe_working_copies
from dunnage.protocol.working_copies import WorkingCopies
from dunnage.state.encryption.files import decrypt_file
from dunnage.state.stores.open import open_store
from dunnage.web.server import PageServer
from tests.bed.cli import write
from tests.deployment.fake_kind import fake
from tests.state.keys import alice  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize("is_deployed", [True, False])
def test_no_view_looks_empty_or_well(define, run, alice, tmp_path, monkeypatch, is_deployed):
    dunnage.encrypt_state([alice.public])
    if is_deployed:
        define(fake("net"))
        run("deploy", "src", "--confirm")
    monkeypatch.delenv("DUNNAGE_IDENTITY")
    named = (("status", "demo"), ("history", "demo"), ("output", "demo", "net"), ("drift",))
    for command in (("status",), ("package", "list"), *named):
        assert "no key was given" in run(*command, code=1).text, command
        assert "no key was given" in run(*command, "--json", code=1).text, command
    run("status", "--html", "page.html", code=1)
    assert "no key was given" in (tmp_path / "page.html").read_text()
    with PageServer(with_zarf=False) as server:
        for status, page in map(server.page, (None, "demo")):
            assert "no key was given" in page
            assert status == HTTPStatus.INTERNAL_SERVER_ERROR


def test_a_deployment_file_cannot_hold_the_key(run, alice, tmp_path):
    key = alice.file.read_text().splitlines()[-1]
    write(tmp_path, {"prod.yaml": f"name: demo\nidentity: {key}\n"})
    refusal = run("status", "--config", "prod.yaml", code=1).text
    assert "holds a private key" in refusal
    assert key not in refusal


def state(serial, lineage="one"):
    return json.dumps({"version": 4, "serial": serial, "lineage": lineage, "resources": []})


@pytest.mark.parametrize(
    ("stored", "is_kept"),
    [(state(2), False), (state(3), False), (state(1), True), (state(3, "two"), True), ("{", True)],
)
def test_wiping_keeps_a_state_that_the_store_lacks(cloud, alice, tmp_path, stored, is_kept):
    dunnage.encrypt_state([alice.public])
    (store := open_store()).put("deployments/d/state.tfstate", stored.encode(), expected=None)
    digest = hashlib.sha256(state(2).encode()).hexdigest()
    files = {
        "terraform.tfstate": state(2),
        "terraform.tfstate.backup": state(1),
        "private/synced.json": json.dumps({"path": "terraform.tfstate", "digest": digest}),
        "private/inputs.tfvars.json": "left by a killed command",
        "private/plan.tfplan": "left by a killed command",
    }
    workspace = write(tmp_path / "workspace", files)
    content = ContentStore(tmp_path / "content")
    wipe_working_copies(WorkingCopies(workspace, content, store, "deployments/d/{}".format))
    left = [each for each in workspace.rglob("*.*") if each.name != "synced.json"]
    assert all(b"lineage" not in each.read_bytes() for each in left)
    assert [decrypt_file(each.read_bytes(), "it").decode() for each in left] == [state(2)] * is_kept
