import filecmp
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

import dunnage
from dunnage import disk
from tests.bed.cli import CHECKOUT, EXAMPLES, Cli, package, write
from tests.bed.kit_image import CACHE
from tests.bed.programs import CONFTEST, HELM, KIT, KUBECTL

pytestmark = pytest.mark.slow

PLUGIN = {
    "pyproject.toml": """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "greeter"
        version = "1.2"
        dependencies = ["iniconfig"]
        scripts = {greet = "greeter:main"}
    """,
    "greeter/__init__.py": """
        import iniconfig, ssl, sys
        def main():
            print("hello", *sys.argv[1:], bool(ssl.create_default_context().get_ca_certs()))
    """,
}
# The image's root, as a container runtime would set it up.
ENTER = """
root=$1; shift
mount --rbind /dev "$root/dev" && mount -t proc proc "$root/proc" && exec "$@"
"""


@pytest.fixture(scope="session")
def builder(tmp_path_factory, programs):
    programs.require(*KIT, CONFTEST, HELM, KUBECTL)
    folder = write(tmp_path_factory.mktemp("kit"), {f"plugin/{n}": t for n, t in PLUGIN.items()})
    yield Cli(folder, {"DUNNAGE_CACHE": CACHE})
    disk.remove_tree(folder)


@pytest.fixture(scope="session")
def kit(builder):
    return Path(builder.json("kit", "--plugin", "plugin")["path"])


def test_the_archive_runs_from_any_folder_and_rebuilds_itself(
    kit, builder, offline, ship, tmp_path
):
    subprocess.run(["tar", "-xzf", kit, "-C", tmp_path], check=True)
    folder = (tmp_path / "dunnage-kit").rename(offline.cwd / "it's my kit")
    (offline.cwd / "link").symlink_to("it's my kit/bin/dunnage")
    before = sorted(folder.rglob("*"))
    assert not [each for each in before if each.name in ("pytest", "direct_url.json", "tkinter")]
    compiled = next(folder.glob("python/lib/*/site-packages/dunnage/__pycache__/host.*.pyc"))
    assert os.fsencode(CHECKOUT) not in compiled.read_bytes()

    # Neither another Python's settings nor the working folder reach it, or its shims.
    write(offline.cwd, {"click.py": "raise SystemExit('the wrong click')"})
    far = replace(offline, command=("./link",))
    far = far.with_env(PYTHONPATH=offline.cwd, PYTHONHOME="/nowhere")
    script = "./zarf tools yq -n '1 + 1' && yq -n '2 + 2' && echo $PYTHONHOME"
    action = {"cmd": f"({script}) > '{offline.cwd}/said'"}
    component = {"name": "say", "required": True, "actions": {"onDeploy": {"after": [action]}}}
    far("deploy", ship(write(tmp_path / "src", {"zarf.yaml": package(component)})), "--confirm")
    assert (offline.cwd / "said").read_text().split() == ["2", "4", "/nowhere"]

    tools = json.loads((folder / "kit.json").read_text())["tools"]
    assert tools["helm"] in far("tools", "helm", "version").out
    assert tools["kubectl"] in far("tools", "kubectl", "version", "--client").out
    assert far.finish(far.spawn(folder / "bin/greet", "you")).out == "hello you True\n"
    assert sorted(folder.rglob("*")) == before  # all that it imported was compiled already

    # Another installation, in another place, and the same bytes.
    again = replace(builder, command=(folder / "bin/dunnage",))
    again("kit", "--plugin", "greeter", "-o", tmp_path / "again.tgz")
    assert filecmp.cmp(kit, tmp_path / "again.tgz", shallow=False)
    disk.remove_tree(folder)
    (tmp_path / "again.tgz").unlink()


def test_the_image_deploys_the_quickstart_with_no_python_and_no_network(
    builder, offline, ship, tmp_path
):
    if not shutil.which("skopeo"):
        pytest.skip("skopeo is not installed")
    image, copy, root = builder.cwd / "image.tar", builder.cwd / "copy", builder.cwd / "root"
    builder("kit", "--image", "-o", image)
    source = f"oci-archive:{image}"
    builder.finish(builder.spawn("skopeo", "--insecure-policy", "copy", source, f"dir:{copy}"))
    config = builder.finish(builder.spawn("skopeo", "inspect", "--config", source)).json["config"]
    assert config["User"] == "65532:65532"
    for layer in json.loads((copy / "manifest.json").read_text())["layers"]:
        with tarfile.open(copy / layer["digest"].removeprefix("sha256:")) as archive:
            archive.extractall(root, numeric_owner=True, filter="fully_trusted")

    quickstart = shutil.copytree(EXAMPLES / "quickstart", tmp_path / "quickstart")
    (quickstart / "dunnage.lock").unlink(missing_ok=True)
    shutil.move(ship(quickstart), root / "quickstart.tar.zst")
    (root / "quickstart.tar.zst").chmod(0o644)

    # Only root has a second user to become.
    user = [f"--userspec={config['User']}"] * (os.getuid() == 0)
    chroot = shutil.which("chroot", path=f"{os.defpath}:/usr/sbin:/sbin")
    prefix = (
        *(*offline.prefix, "unshare", "--mount", "--pid", "--fork", "sh", "-c", ENTER, "-", root),
        *(chroot, *user, root, "/usr/bin/env", "-i", "-C", config["WorkingDir"], *config["Env"]),
    )
    inside = Cli(tmp_path, prefix=prefix, command=config["Entrypoint"])

    def shell(script):
        return inside.finish(inside.spawn("/bin/sh", "-c", script)).out

    assert shell("! command -v python3 python tofu && sed 1d /proc/net/route") == ""
    assert shell("id -un") == ("dunnage\n" if user else "root\n")
    assert int(shell("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt")) > 50
    deployed = inside("deploy", "/quickstart.tar.zst", "--confirm", "--set", "DOMAIN=gap.test")
    assert "Deployed quickstart: 5 created." in deployed.out
    assert "www.gap.test;" in shell('cat "$(dunnage output quickstart site config_file)"')
    assert "v4." in inside("tools", "helm", "version").out
    assert inside.json("remove", "quickstart", "--confirm")["total"] == {"delete": 5}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"platform": "darwin/arm64"}, "cannot build a kit for darwin/arm64 on linux/"),
        ({"platform": "windows/amd64"}, "no kit for Windows"),
        ({"plugins": ["nonesuch"]}, "'nonesuch' is not an installed distribution"),
        ({"plugins": ["a-1-py3-none-any.whl"]}, "is not a wheel"),
        ({"plugins": ["a-1-cp27-none-win32.whl"]}, "for another platform"),
        ({"plugins": ["needy"]}, "greeter needs nonesuch, which is not installed"),
        ({}, f"cannot supply python {sys.version_info.major}."),
    ],
)
def test_what_cannot_be_built_is_refused(options, message, tmp_path, monkeypatch):
    needy = {
        f"needy/{n}": text.replace('["iniconfig"]', '["nonesuch"]') for n, text in PLUGIN.items()
    }
    empty = {"empty/noarch/repodata.json": '{"packages": {}}'}
    monkeypatch.chdir(write(tmp_path, needy | empty | {"a-1-py3-none-any.whl": "text"}))
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", str(tmp_path / "empty"))
    with pytest.raises(dunnage.DunnageError, match=message):
        dunnage.build_kit("out/", **options)
    assert list(tmp_path.glob("out/*")) == []
