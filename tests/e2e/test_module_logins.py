"""A login in a module's address fetches that module, and goes nowhere else."""

import os
import subprocess

import pytest

from dunnage.archive.assemble import without_credentials
from dunnage.archive.content_store import ContentStore
from dunnage.archive.reader import Archive
from dunnage.packager.settings import BuildSettings
from dunnage.packager.skeleton import build_skeleton
from dunnage.sources.logins import moving_login
from tests.bed.cli import package, root, write
from tests.bed.git import commit_all
from tests.bed.guarded_site import Site
from tests.bed.programs import TERRAGRUNT
from tests.bed.registry import tar_of

SAYS = 'output "o" { value = "packed" }\n'


@pytest.mark.parametrize(
    ("written", "kustomize", "own"),
    [
        ("team/app.git//vpc?ref=v1", False, "team/app.git"),
        ("team/app?ref=v1", False, "team/app.git"),
        ("team/app/overlays/prod?ref=v1", True, "team/app"),
        ("team/app.git/overlays", True, "team/app.git"),
    ],
)
def test_git_gives_a_login_to_its_own_repository_alone(tmp_path, written, kustomize, own):
    users = '[credential]\nhelper = "!f() { echo username=me; echo password=mine; }; f"\n'
    env = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    env["HOME"] = str(write(tmp_path, {".gitconfig": users}))
    _, env = moving_login(f"https://ci:t0ken@127.0.0.1:1/{written}", env, kustomize=kustomize)

    def answer(path):
        asked, fill = f"url=https://127.0.0.1:1/{path}/\n", ["git", "credential", "fill"]
        done = subprocess.run(
            fill, input=asked, env=env, cwd=tmp_path, text=True, capture_output=True
        )
        return done.stdout

    assert "password=t0ken\n" in answer(own)
    for other in ("team/other.git", "team/app2.git", "team"):
        assert "password=mine\n" in answer(other)
    assert "t0ken" not in answer("team/app/below.git")


@pytest.mark.parametrize(
    ("written", "built"),
    [
        ("git::https://t0ken@a.test/m.git?ref=v1", "git::https://a.test/m.git?ref=v1"),
        ("git@a.test:m.git?ref=v1&sshkey=AAAA", "git@a.test:m.git?ref=v1"),
        ("s3::a.test/m.zip?aws_access_key_id=A&aws_access_key_secret=B", "s3::a.test/m.zip"),
        ("git::ssh://git@a.test/m.git", "git::ssh://git@a.test/m.git"),
        ("https://a.test:8443/@scope/m.tgz", "https://a.test:8443/@scope/m.tgz"),
        ("./odd?key", "./odd?key"),
    ],
)
def test_the_built_definition_has_no_secret_of_a_source(written, built):
    assert without_credentials({"source": written}) == {"source": built}


@pytest.mark.slow
def test_no_login_is_packed_and_the_package_deploys(project, cli, offline, programs, tmp_path):
    programs.require(TERRAGRUNT)
    names = ("outer.git", "inner.git", "unit.git", "m.tar.gz")
    site = Site(tmp_path / "site", {name: f"s3cret-{n}-of-site" for n, name in enumerate(names)})
    outer, inner, unit = (f"git::{site.with_login(name)}" for name in names[:3])
    archived = f"http://{site.host}/m.tar.gz?token={site.passwords['m.tar.gz']}"

    def calls(name, source):
        return f'module "{name}" {{\n  source = "{source}"\n}}\n'

    relay = calls("inner", f"{inner}?ref=v1") + 'output "o" { value = module.inner.o }\n'
    for name, code in (("outer.git", relay), ("inner.git", SAYS), ("unit.git", relay)):
        commit_all(write(site.folder / name, {"main.tf": code}))
    (site.folder / "m.tar.gz").write_bytes(tar_of({"main.tf": SAYS}))
    files = {
        "one/main.tf": f'# source = "{outer}?ref=v0"\nlocals {{ base = "{inner}" }}\n'
        + calls("a", f"{outer}?ref=v1")
        + calls("b", "${local.base}?ref=v1")
        + 'output "o" { value = [module.a.o, module.b.o, module.c.o] }\n',
        "one/c.tf.json": f'{{"module": {{"c": {{"source": "{archived}"}}}}}}',
        "one/README.md": f"Clone {outer} to change it.\n",
        "one/examples/main.tf": calls("unused", "git::https://ci:s3cret@a.test/m.git"),
        "live/root.hcl": f'locals {{\n  base = "{unit}"\n}}\n',
        "live/a/terragrunt.hcl": f'terraform {{\n  source = "{unit}//.?ref=v1"\n}}\n',
        "live/b/terragrunt.hcl": 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n'
        '  expose = true\n}\nterraform {\n  source = "${include.root.locals.base}?ref=v1"\n}\n',
    }
    tree = {"name": "tree", "required": True, "terragrunt": {"source": "live"}}
    components = (root("one"), root("remote", {"source": f"{outer}?ref=v1"}), tree)
    with site.running():
        used = f'output "used" {{ value = "{site.with_login("outer.git")}" }}\n'
        source = project(root("one"), files=files | {"one/used.tf": used})
        refused = cli("create", source, code=1)
        source = project(*components, files=files)
        created = cli("create", source, "-o", offline.cwd)
    assert "used.tf, line 1" in refused.err
    assert site.admitted == set(names)
    assert outer in (source / "one/main.tf").read_text()
    assert "s3cret" not in refused.text + created.text + (source / "dunnage.lock").read_text()
    with Archive(archive := offline.cwd / created.out.strip()) as opened:
        small = [name for name in opened.checksums if not name.startswith("dunnage/blobs/")]
        assert [name for name in small if b"s3cret" in opened.read(name)] == []
        assert b"s3cret" not in opened.definition
    offline("deploy", archive, "-c")
    for component, count in (("one", 3), ("remote", 1), ("tree/a", 1), ("tree/b", 1)):
        assert offline("output", "demo", component, "--json").out.count('"packed"') == count


def test_a_skeleton_carries_no_login(tmp_path):
    code = 'locals { base = "git::https://ci:s3cret-one@a.test/a.git" }\n'
    code += 'module "a" { source = "${local.base}?ref=v1" }\n'
    code += 'module "b" { source = "https://a.test/b.zip?token=s3cret-two" }\n'
    source = write(tmp_path / "src", {"dunnage.yaml": package(root("one")), "one/main.tf": code})
    skeleton = build_skeleton(source, ContentStore(tmp_path / "store"), BuildSettings())
    packed = skeleton.read("components/one.tar")
    assert b"git::https://a.test/a.git" in packed
    assert b"s3cret" not in packed
    assert (source / "one/main.tf").read_text() == code
