"""A suggested command works when it is pasted into another shell, in another directory."""

import re
import shlex
from pathlib import Path

import click
import pytest

from dunnage.cli import main
from dunnage.deployment.suggested_commands import FLAGS_OF, with_access
from scripts import reference
from tests.bed.cli import package, write
from tests.input.test_text_views import Page

SLOW = [pytest.param(each, marks=pytest.mark.slow) for each in ("s3", "cluster")]


@pytest.mark.parametrize("kind", ["folder", *SLOW])
def test_the_commands_on_a_page_work_elsewhere(kind, store, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    placed, text = tmp_path / "my work/placed", "###ZARF_VAR_MOTD### ###ZARF_VAR_SITE###"
    variables = [{"name": "MOTD", "type": "file"}, {"name": "SITE"}]
    files = [{"source": "text", "target": "placed"}]
    definition = package({"name": "a", "required": True, "files": files}, variables=variables)
    address = "../team store" if kind == "folder" else store.label
    settings = {"name": "prod", "store": address}
    settings["variables"] = {"MOTD": "motd", "SITE": "north"}
    here = {"src/dunnage.yaml": definition, "src/text": text, "motd": "hi", "prod.yaml": settings}
    monkeypatch.chdir(write(tmp_path / "my work", here))

    def paste(verb, *command):
        main([*command, "--html", str(tmp_path / "page.html")])
        page = (tmp_path / "page.html").read_text()
        found = Page(re.findall(rf"<code>[^<]*dunnage {verb} [^<]*", page)[0]).text
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(tmp_path)
            elsewhere.delenv("KUBECONFIG", raising=False)
            words = shlex.split(found)
            if words[0] == "cd":
                elsewhere.chdir(words[1])
                words = words[3:]
            assert main([*words[1:], "--confirm"]) == 0, capsys.readouterr()
        return found

    assert main(["deploy", "src", "--config=prod.yaml", "-c"]) == 0
    placed.unlink()
    assert f"`{paste('drift', 'drift', '--config=prod.yaml')}`" in capsys.readouterr().out
    assert placed.read_text() == "hi north"
    Path("motd").write_text("bye")
    assert "prod.yaml" in paste("deploy", "status", "prod", "--store", address)
    assert placed.read_text() == "bye north"
    paste("rollback", "status", "prod", "--store", address)

    # An error's remedy too.
    capsys.readouterr()
    assert main(["history", "prod", "99", "--store", address]) == 1
    [suggested] = re.findall("`dunnage (history .*)`", capsys.readouterr().err)
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(suggested)) == 0


def test_each_command_takes_the_flags_that_it_is_given():
    for name, command, _ in reference.commands():
        verb = name.removeprefix("dunnage ").split()[0]
        if verb in FLAGS_OF and not isinstance(command, click.Group):
            assert set(FLAGS_OF[verb]) <= {o for each in command.params for o in each.opts}, name


def test_flags_go_before_the_engines_arguments_and_only_once():
    access = {"--store": "s3://b/p?region=x&profile=y", "--identity": "/a:/b c"}
    flags = "--store 's3://b/p?region=x&profile=y' --identity /a --identity '/b c'"
    text = with_access("held by `dunnage deploy`:\n  dunnage exec d a -- import x 1", access)
    assert text == f"held by `dunnage deploy`:\n  dunnage exec d a {flags} -- import x 1"
    assert with_access(text, access) == text
