"""Bad input gets one clear message with file and line, exit 1, and no change."""

import tarfile
from pathlib import Path

import pytest

from tests.bed.cli import root, write
from tests.e2e.roots import ECHO

HEAD = "kind: ZarfPackageConfig\nmetadata: {name: demo}\n"
BAD_DEFINITIONS = {
    "unknown key": (
        "components:\n- name: a\n  required: true\n  terraform:\n    sorce: a\n",
        ["unknown key 'sorce'", "dunnage.yaml:7", "Did you mean 'source'?"],
    ),
    "reference to nothing": (
        "components:\n- {name: a, required: true, terraform: {source: a}}\n"
        "- name: b\n  inputs:\n    value: ${{ outputs.a.valeu }}\n  terraform: {source: a}\n",
        ["a has no output 'valeu'", "dunnage.yaml:7", "Did you mean 'value'?"],
    ),
    "cycle": (
        "components:\n- name: a\n  needs: [b]\n  terraform: {source: a}\n"
        "- name: b\n  needs: [a]\n  terraform: {source: a}\n",
        ["in a cycle: a -> b -> a", "dunnage.yaml:5"],
    ),
}


def assert_refused(cli, done, expected):
    assert done.err.count("error:") == 1, done.err
    for text in expected:
        assert text in done.err
    assert cli.json("status") == {"deployments": []}


@pytest.mark.slow
@pytest.mark.parametrize("case", BAD_DEFINITIONS)
def test_a_bad_definition(case, offline):
    text, expected = BAD_DEFINITIONS[case]
    source = write(offline.cwd / "src", {"dunnage.yaml": HEAD + text, "a/main.tf": ECHO})
    assert_refused(offline, offline("deploy", source, "--confirm", code=1), expected)
    assert_refused(offline, offline("create", source, code=1), expected)
    assert expected[1] in offline("lint", source, code=1).out
    assert not list(offline.cwd.glob("*.tar*"))
    assert not (source / "dunnage.lock").exists()


def test_a_tool_with_a_wrong_checksum(project, cli):
    tool = {"name": "helper", "source": "helper.sh", "shasum": "ab" * 32}
    source = project(root("a"), tools=[tool], files={"a/main.tf": ECHO, "helper.sh": "#!/bin/sh"})
    assert_refused(cli, cli("create", source, code=1), ["dunnage.yaml:", "ab" * 32])


@pytest.mark.slow
def test_a_missing_variable_stops_even_the_components_before_it(project, ship, offline):
    files = {"a/main.tf": ECHO, "b/main.tf": ECHO + 'variable "region" {}\n'}
    later = root("b", inputs={"value": "${{ outputs.a.id }}"})
    archive = ship(project(root("a"), later, files=files))
    done = offline.with_env(TF_VAR_region="x")("deploy", archive, "--confirm", code=1)
    expected = ["required variable 'region'", "b/main.tf:5", "--set REGION=", "withheld"]
    assert_refused(offline, done, expected)


@pytest.mark.slow
def test_a_damaged_archive(project, ship, offline):
    metadata = {"name": "demo", "uncompressed": True}
    plain = Path(ship(project(root("a"), metadata=metadata, files={"a/main.tf": ECHO})))
    with tarfile.open(plain) as archive:
        engine = max(archive.getmembers(), key=lambda member: member.size)
    with plain.open("r+b") as stream:
        stream.seek(engine.offset_data + engine.size // 2)
        stream.write(b"altered!")
    done = offline("deploy", plain, "--confirm", code=1)
    assert_refused(offline, done, [plain.name, "checksum"])

    packed = Path(ship(project(root("a"), files={"a/main.tf": ECHO})))
    packed.write_bytes(packed.read_bytes()[:-100_000])
    assert_refused(offline, offline("deploy", packed, "--confirm", code=1), [packed.name, "trunc"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["deploy"], "Missing argument"),
        (["deploy", "nowhere.tar.zst"], "does not exist"),
        (["deploy", ".", "--set", "hunter2"], "KEY=VALUE"),
        (["remove", "demo", "--components", ""], "it is empty"),
        (["remove", "../demo"], "is not a deployment's name"),
        (["status", "demo"], "nothing named demo is deployed"),
        (["depoly"], "No such command"),
    ],
)
def test_wrong_usage_exits_with_1(arguments, expected, cli):
    done = cli(*arguments, code=1)
    assert expected in done.err
    assert "hunter2" not in done.err
    assert done.out == ""
