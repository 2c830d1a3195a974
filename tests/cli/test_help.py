"""What the command line tells someone who is new to it."""

import pytest

from tests.bed.cli import Cli


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("apply .", "Use `dunnage deploy PKG`."),
        ("destroy site", "Use `dunnage remove NAME`"),
        ("deploy . -auto-approve", "Use --confirm."),
        ("remove site --auto-approve", "Use --confirm."),
        ("plan . -var=size=1", "Use --set KEY=VALUE."),
    ],
)
def test_another_tools_spelling_leads_to_ours(tmp_path, typed, hint):
    assert hint in Cli(tmp_path)(*typed.split(), code=1).err


@pytest.mark.parametrize(
    ("command", "rest", "unsorted"),
    [
        ([], "Other commands:", ["version", "completion"]),
        (["deploy"], "Other options:", ["--json", "-h,"]),
    ],
)
def test_help_has_a_section_for_each_command_and_flag(tmp_path, command, rest, unsorted):
    lines = Cli(tmp_path)(*command, "--help").out.partition(rest)[2].strip().splitlines()
    assert [line.split()[0] for line in lines] == unsorted
