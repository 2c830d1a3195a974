"""Finding plugins, refusing those that cannot be used, and where references may stand."""

import json
import sys

import pytest

import dunnage
from dunnage.actions.hosts import settled
from dunnage.cli import main
from dunnage.plugin.conformance import Example, Nonconforming, check_lifecycle
from dunnage.protocol.plugins import installed_plugins
from dunnage.protocol.registry import kind_named
from tests.bed.cli import package, write

NOTE = """
    from pathlib import Path
    from dunnage.plugin import *

    class Block(Settings):
        path: Text

    class NoteKind(Kind):
        key, settings = "note", Block

        def lint(self, settings, context):
            return Linted(outputs=())

        def pack(self, settings, context):
            return Packed()

        def expand(self, settings, context):
            return [Part(settings.model_dump(), Packed(), Stage.CONFIGURATION, name="note")]

        def plan(self, run):
            there = Path(run.step.desired.settings["path"]).exists()
            changes = () if there else (Change(address="note", type="note", action="create"),)
            return Planned(plan=NodePlan(node=run.step.node, kind="note", changes=changes))

        def apply(self, run):
            Path(run.step.desired.settings["path"]).touch()
            return Applied(outputs={}, resources=())

        def destroy(self, run):
            Path(run.step.desired.settings["path"]).unlink()
            return Applied(outputs={}, resources=())
"""


def forget():
    installed_plugins.cache_clear()
    kind_named.cache_clear()
    sys.modules.pop("a_note", None)


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Each call replaces what the last one installed, as a new process would see it."""
    path = list(sys.path)

    def put(*names, code=NOTE, version="1.9", protocol=1, key="note"):
        files = {"a_note.py": code}
        for name in names:
            folder = f"{name}-{version}.dist-info"
            files[f"{folder}/METADATA"] = f"Name: {name}\nVersion: {version}\n"
            files[f"{folder}/entry_points.txt"] = (
                f"[dunnage.kinds.v{protocol}]\n{key} = a_note:NoteKind\n"
            )
        monkeypatch.setattr(
            sys, "path", [str(write(tmp_path_factory.mktemp("site"), files)), *path]
        )
        forget()

    yield put
    forget()


def source(folder, **blocks):
    return write(folder / "src", {"zarf.yaml": package({"name": "a", "required": True, **blocks})})


def test_a_plugin_that_cannot_be_used_is_named_before_any_change(tmp_path, install):
    install("notes")
    target, ran = tmp_path / "note", tmp_path / "ran"
    actions = {"onRemove": {"before": [{"cmd": f"touch {ran}"}]}}
    folder = source(tmp_path, note={"path": str(target)}, actions=actions)
    archive = dunnage.create(folder, output=tmp_path)
    dunnage.deploy(archive, confirm=True)
    cases = [
        ((), {}, "needs the plugin notes 1.9 or later, which is not installed"),
        (("notes",), {"version": "1.8.2"}, "and 1.8.2 is installed"),
        (("memos",), {}, "here that kind comes from memos 1.9"),
        (("notes", "memos"), {}, "memos and notes each add"),
        (("notes",), {"protocol": 2}, "notes 1.9 is too new"),
        (("notes",), {"code": "import absent_library"}, "cannot be loaded\nModuleNotFound"),
    ]
    for names, keys, expected in cases:
        install(*names, **keys)
        with pytest.raises(dunnage.DunnageError, match=expected):
            dunnage.deploy(archive, confirm=True)
        with pytest.raises(dunnage.DunnageError, match=expected):
            dunnage.remove("demo", confirm=True)
        with pytest.raises(dunnage.DunnageError, match=expected):
            dunnage.drift("demo")
        assert dunnage.inspect(archive)
        assert dunnage.status("demo")
    assert not ran.exists()
    install("notes", version="1.10")
    dunnage.remove("demo", confirm=True)
    assert not target.exists()


@pytest.mark.parametrize("key", ["note", "actions", "name"])
def test_an_unused_plugin_is_never_imported(tmp_path, install, key):
    imported = tmp_path / "imported"
    install("notes", key=key, code=f"open({str(imported)!r}, 'w').close(); raise SystemExit")
    folder = source(tmp_path, actions={"onDeploy": {"before": [{"cmd": "true"}]}})
    assert dunnage.deploy(folder, confirm=True).ok
    assert dunnage.drift("demo")[0].status == "in-sync"
    assert dunnage.remove("demo", confirm=True).ok
    assert "unknown key 'zzz'" in str(dunnage.lint(source(tmp_path, zzz=1))[0])
    assert not imported.exists()


@pytest.mark.parametrize(
    ("old", "new", "error", "expected"),
    [
        (".exists()", ".touch()", Nonconforming, "planning must not"),
        ("() if there", "() if False", Nonconforming, "a plan must be empty"),
        ('"note", Block', '"note", Block; referring = ("pth",)', Nonconforming, "'pth' must"),
        ("there = ", "there = 1 / 0 or ", dunnage.DunnageError, "notes 1.9 failed to plan"),
    ],
)
def test_the_suite_finds_faults(tmp_path, install, old, new, error, expected):
    install("notes", code=NOTE.replace(old, new))
    target = tmp_path / "note"
    with pytest.raises(error, match=expected):
        check_lifecycle(
            "note", Example(source(tmp_path, note={"path": str(target)}), target.exists)
        )


def test_lint_of_ssh_and_upload(tmp_path):
    own = {"host": "${{ outputs.a.address }}"}
    before = [
        {"ssh": own},
        {"ssh": {"host": "-oProxyCommand=x", "port": 70000, "hostKeys": [], "key": "id_rsa"}},
        {"ssh": {"host": "${{ vars.NONE }}"}, "upload": [{"source": "gone", "target": "x"}]},
    ]
    actions = {"onCreate": {}, "onDeploy": {"before": before, "after": [{"cmd": "echo ${{ ("}]}}
    problems = dunnage.lint(source(tmp_path, actions=actions))
    assert all(each.location.line for each in problems)
    assert [each.summary for each in problems if each.severity == "error"] == [
        "actions.onDeploy.before[0].ssh.host is settled before its own component has outputs",
        "'vars.NONE' refers to nothing: there is no variable 'NONE'",
        "'host' is not valid for ssh",
        "'port' is not valid for ssh",
        "'key' is not valid for ssh",
        "'hostKeys' does not hold public keys",
        "there is no file or directory gone to upload",
        "'outputs.a.address' refers to nothing: a has no output 'address'",
    ]


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({"host": "a\nUser b"}, "'host' is not valid"),
        ({"host": ["a"]}, "'host' must be text"),
        ({"host": "a", "jump": {"host": None}}, "'host' is null"),
        ({"host": "a", "hostKeys": None}, "'hostKeys' is null"),
        ({"host": "a", "hostKeys": ""}, "does not hold public keys"),
        ({"host": "a", "hostKeys": "@revoked * ssh-rsa AAAA"}, "does not hold public keys"),
    ],
)
def test_what_references_give_to_ssh_is_checked(block, expected):
    with pytest.raises(dunnage.DunnageError, match=expected):
        settled(block)


def test_the_schema_has_the_keys_of_installed_plugins(install, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    described = NOTE.replace("path: Text", 'path: Text\n        """Where it goes."""')
    install("dunnage_note", code=described.replace("(Kind):", '(Kind):\n        """A note."""'))
    assert main(["schema"]) == 0
    named = json.loads(capsys.readouterr().out)["$defs"]
    assert named["Component"]["properties"]["note"]["description"] == "A note."
    assert named["Block"]["properties"]["path"]["description"] == "Where it goes."

    install("dunnage_note", code="import a_lost_dependency")
    assert main(["schema"]) == 1
    assert "cannot be loaded" in capsys.readouterr().err
