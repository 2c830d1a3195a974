import os
import pty
import stat

import pytest

from tests.bed.cli import root, wait_until, write
from tests.e2e.roots import ECHO, FILE

pytestmark = pytest.mark.slow

TAGGED = """
variable "size" { type = string }
resource "terraform_data" "box" { input = { size = var.size, tags = { "a.b" = "same" } } }
resource "terraform_data" "disk" { triggers_replace = var.size }
output "size" { value = var.size }
"""


def test_one_plan_has_attributes_and_uses_outputs_that_are_known(engine_name, project, cli):
    source = project(
        root("a"),
        root("b", inputs={"value": "size ${{ outputs.a.size }}"}),
        {"name": "extra", "terraform": {"source": "b"}},
        files={"a/main.tf": TAGGED, "b/main.tf": ECHO},
        engine=engine_name,
    )
    assert cli.json("deploy", source, "-c", "--set", "size=1")["plan"]["total"] == {"create": 3}

    shown = cli("plan", source, "--set", "SIZE=2").out
    assert 'input.size = "1" → "2"' in shown
    assert '"1" → "2"  forces replacement' in shown
    assert '"size 1" → "size 2"' in shown
    assert "input.tags" not in shown
    assert "Left out: extra (optional)" in shown
    assert "Total: 2 to update, 1 to replace." in shown
    assert "\x1b" not in shown


@pytest.fixture
def cascade(project, cli, tmp_path):
    """Deployed. With another SIZE, `a` is replaced and deferred `b` replaces a real file."""
    first = 'variable "size" {}\n' + ECHO.replace(
        "input = var.value", "triggers_replace = var.size"
    )
    inputs = {"path": str(tmp_path / "file"), "text": "${{ outputs.a.id }}"}
    source = project(
        root("a"), root("b", inputs=inputs), files={"a/main.tf": first, "b/main.tf": FILE}
    )
    cli("deploy", source, "-c", "--set", "SIZE=1")
    return source


def answered(cli, answers, *arguments):
    """Run the command on a terminal, and return its exit code and screen."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = cli.with_env(TERM="xterm").start(*arguments, **streams)
    screen = bytearray()

    def seen():
        try:
            screen.extend(os.read(ours, 1 << 16))
        except BlockingIOError:
            return screen
        return seen()

    for number, answer in enumerate(answers, start=1):
        wait_until(lambda n=number: seen().count(b"[y/N]") == n, "it asks")
        os.write(ours, f"{answer}\n".encode())
    wait_until(lambda: seen() and process.poll() is not None, "it ends")
    os.close(ours)
    os.close(theirs)
    return process.returncode, screen.decode()


def test_a_deferred_destroy_needs_its_own_approval(cascade, cli, tmp_path):
    def state():
        return (tmp_path / "file").read_text(), cli.json("output", "demo", "a")["id"]

    before = state()
    for size, (answers, code) in enumerate([("n", 1), ("yn", 1), ("yy", 0)], start=2):
        ended, screen = answered(cli, answers, "deploy", cascade, "--set", f"SIZE={size}")
        assert ended == code, screen
        assert "\x1b[?25l" in screen  # progress was live
        after = state()
        changed = [a != b for a, b in zip(before, after, strict=True)]
        assert changed == [answers == "yy", answers != "n"]
        before = after
    assert before[0] == before[1]

    done = cli("deploy", cascade, "-c", "--set", "SIZE=5", code=1)
    assert "replace local_file.this" in done.err
    assert (tmp_path / "file").read_text() == before[0]


def test_a_saved_plan_is_applied_once_and_only_where_it_fits(engine_name, project, cli, tmp_path):
    files, saved = {"a/main.tf": TAGGED}, tmp_path / "saved"
    source = project(root("a"), files=files, engine=engine_name)
    cli("plan", source, "--set", "SIZE=1", "--out", saved)
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600

    def refusal(*flags):
        return cli("deploy", source, "-c", "--plan", saved, *flags, code=1).err

    assert "another value of SIZE" in refusal("--set", "SIZE=2")
    assert "another --name" in refusal("--name", "prod")
    write(source, {"a/extra.tf": "# an edit"})
    assert "made for another package" in refusal()
    (source / "a/extra.tf").unlink()

    assert cli.json("deploy", source, "-c", "--plan", saved)["total"] == {"create": 2}
    assert cli.json("output", "demo", "a") == {"size": "1"}
    assert "stale" in refusal()


def test_a_saved_plan_is_stale_once_a_backend_has_changed(project, cli, tmp_path):
    state, saved = tmp_path / "own.tfstate", tmp_path / "saved"
    backend = {"backend": {"type": "local", "config": {"path": str(state)}}}
    source = project(root("a", backend), files={"a/main.tf": TAGGED})
    cli("deploy", source, "-c", "--set", "SIZE=1")
    cli("plan", source, "--set", "SIZE=2", "--out", saved)
    state.write_text(state.read_text().replace('"serial":', '"serial":9,"was":', 1))
    assert "the state of a has changed" in cli("deploy", source, "-c", "--plan", saved, code=1).err


READER = """
variable "path" {}
data "local_file" "seen" { filename = var.path }
output "seen" { value = data.local_file.seen.content }
"""


def test_a_root_that_reads_what_an_earlier_one_makes(project, cli, tmp_path):
    path = {"path": str(tmp_path / "file")}
    files = {"a/main.tf": FILE, "b/main.tf": READER}
    source = project(root("a", inputs=path), root("b", inputs=path), files=files)
    result = cli.json("deploy", source, "-c", "--set", "TEXT=one")
    assert "cannot be planned until a is applied" in result["plan"]["nodes"][1]["deferred"]
    assert cli.json("output", "demo", "b") == {"seen": "one"}

    cli("plan", source, "--set", "TEXT=two", "--out", tmp_path / "saved")
    assert "no longer fits" in cli("deploy", source, "-c", "--plan", tmp_path / "saved", code=1).err
    assert "Planned again" in cli("deploy", source, "-c", "--set", "TEXT=three").out
    assert cli.json("output", "demo", "b") == {"seen": "three"}

    elsewhere = root("b", inputs={"path": str(tmp_path / "nowhere")})
    source = project(root("a", inputs=path), elsewhere, files=files)
    assert "b/main.tf:2" in cli("plan", source, "--set", "TEXT=three", code=1).err


def test_broken_code_is_an_error_and_not_a_deferral(project, cli):
    files = {"a/main.tf": ECHO, "b/main.tf": 'output "x" { value = local.nothing }'}
    source = project(root("a"), root("b"), files=files)
    for flags in ((), ("--skip-validate",)):
        done = cli("deploy", source, "-c", *flags, code=1)
        assert 'b/main.tf:1  output "x" { value = local.nothing }' in done.err
    assert cli.json("status") == {"deployments": []}
