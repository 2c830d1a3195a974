"""`dunnage.lock` refuses content that changed at its source, until `--upgrade`."""

import os
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml

import dunnage
from dunnage.errors import DunnageError
from dunnage.events import Warned
from dunnage.sources.lock import request_of
from tests.bed.cli import package, root, write
from tests.bed.programs import HELM, KUBECTL
from tests.bed.registry import sha256, tar_of
from tests.kinds.helm.charts import chart, config_map


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def www(tmp_path, monkeypatch):
    """The URL of the folder `www`, which is in the working folder."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"www/a": "one", "www/b": "two"})
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(Quiet, directory=tmp_path / "www")
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def define(*components, folder="src", **keys):
    return write(Path(folder), {"dunnage.yaml": package(*components, name=folder, **keys)})


def fetching(source, name="a", target="placed", only=None, **keys):
    file = {"source": source, "target": target, **keys}
    return {"name": name, "required": True, "files": [file], "only": only or {}}


def refused(verb=dunnage.create, source="src", **options):
    with pytest.raises(DunnageError, match="differs from the lock file") as caught:
        verb(source, **options)
    assert all("--upgrade" in each.remedy for each in caught.value.problems)
    return caught.value.problems


def test_a_changed_source_is_refused_and_a_changed_definition_is_not(www):
    dunnage.create(define(fetching(f"{www}/a?token=first")))
    lock = Path("src/dunnage.lock").read_text()
    Path("www/a").write_text("swapped")
    refused()
    refused(dunnage.deploy, confirm=True)
    define(fetching(f"{www}/a?token=second", name="renamed", target="elsewhere"))
    refused()
    assert Path("src/dunnage.lock").read_text() == lock
    assert not Path("placed").exists()

    events = []
    dunnage.create("src", zarf_spelling=True, on_event=events.append)
    assert any(isinstance(e, Warned) and "differs" in e.problem.summary for e in events)
    assert Path("src/dunnage.lock").read_text() == lock
    refused(zarf_spelling=True, locked=True)

    dunnage.create("src", upgrade=True)
    dunnage.create("src", locked=True)
    dunnage.create(define(fetching(f"{www}/b")))
    Path("www/b").write_text("announced")
    dunnage.create(define(fetching(f"{www}/b", shasum=sha256(b"announced"))))


def test_pins_outlast_another_flavor_and_hold_in_a_nested_folder(www):
    define(*(fetching(f"{www}/{each}", only={"flavor": each}) for each in "ab"))
    for flavor in "ab":
        dunnage.create("src", flavor=flavor)
    dunnage.create("src", flavor="a", locked=True)
    dunnage.create(define(fetching(f"{www}/a"), folder="inner"))
    Path("www/a").write_text("swapped")
    refused(flavor="a")
    refused(source=define({"name": "held", "package": {"source": "../inner"}}, folder="outer"))
    dunnage.create("outer", upgrade=True)
    dunnage.create("outer")


def test_a_lock_file_with_no_requests_is_enforced_by_name(www):
    write(Path("www"), {"m.yaml": config_map("m", a="b")})
    manifests = [{"name": "m", "files": [f"{www}/m.yaml"]}]
    define(fetching(f"{www}/a") | {"manifests": manifests})
    pin = {"role": "file", "name": "a:placed", "digest": f"sha256:{sha256(b'one')}"}
    write(Path("src"), {"dunnage.lock": {"format": 1, "fetched": [pin]}})
    dunnage.create("src", locked=True)
    Path("www/a").write_text("swapped")
    refused()


def test_a_request_ignores_logins_and_presigning():
    plain = request_of("https://a.test/f?id=1")
    for query in ("id=1&X-Amz-Date=2&X-Amz-Signature=3", "sig=1&se=2&id=1"):
        assert request_of(f"https://me:pw@a.test/f?{query}") == plain
    assert request_of("https://a.test/f?id=2") != plain


@pytest.mark.slow
def test_every_kind_of_download_is_held(www, oci_registry, programs, monkeypatch, tmp_path):
    programs.require(HELM, KUBECTL)
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    place, repository = f"oci://{oci_registry.host}", (tmp_path / "repo.git").as_uri()
    git = ("git", "-C", "repo.git", "-c", "user.name=a", "-c", "user.email=a@example.com")

    def publish(text):
        objects, module = config_map("m", a=text), f'output "o" {{ value = "{text}" }}\n'
        write(Path("www"), {"a": text, "m.yaml": objects, "values.yaml": {"a": text}})
        Path("www/module.tar.gz").write_bytes(tar_of({"main.tf": module}))
        write(Path(), chart({"m.yaml": objects}, "published"))
        write(Path("repo.git"), chart({"m.yaml": objects}, "tagged") | {"main.tf": module})
        write(Path("repo.git/k"), {"kustomization.yaml": {"resources": ["m"]}, "m": objects})
        for command in (
            ("helm", "package", "published", "-d", "www"),
            ("helm", "repo", "index", "www"),
            *((*git, *each.split()) for each in ("init", "add .", "commit -m a", "tag -f v1")),
        ):
            subprocess.run(command, check=True, capture_output=True)
        for name in ("skeleton", "nested"):
            write(define(fetching("cargo"), folder=name), {"cargo": text})
        dunnage.publish("skeleton", place)
        dunnage.publish(dunnage.create("nested"), place)

    def charts(**keys):
        return {"charts": [{"name": "published", "namespace": "a", "version": "1.0.0", **keys}]}

    needs = [{"name": "published", "version": "1.0.0", "repository": www}]
    write(Path("src"), chart({}, "plain") | chart({}, "needy", dependencies=needs))
    blocks = {
        "file": {"files": [{"source": f"{www}/a", "target": "a"}]},
        "manifest": {"manifests": [{"name": "m", "files": [f"{www}/m.yaml"]}]},
        "kustomized": {"manifests": [{"name": "k", "kustomizations": [f"{repository}//k?ref=v1"]}]},
        "values": charts(localPath="plain", valuesFiles=[f"{www}/values.yaml"]),
        "chart": charts(url=www),
        "git-chart": charts(url=f"{repository}@v1", gitPath="tagged"),
        "dependency": charts(localPath="needy"),
        "repo": {"repos": [f"{repository}@v1"]},
        "nested": {"package": {"source": f"{place}/nested:1.0.0"}},
        "git-module": root("", {"source": f"git::{repository}?ref=v1"}),
        "archive-module": root("", {"source": f"{www}/module.tar.gz"}),
    }
    define(*(block | {"name": name} for name, block in blocks.items()))
    define({"name": "a", "import": {"url": f"{place}/skeleton:1.0.0"}}, folder="importer")
    publish("reviewed")
    for source in ("src", "importer"):
        dunnage.create(source, skip_sbom=True)
    lock = Path("src/dunnage.lock").read_text()
    assert "127.0.0.1" not in lock

    publish("swapped")
    assert {each.node for each in refused()} == blocks.keys()
    refused(source="importer")
    refused(partial(dunnage.publish, repository=place), "importer")
    assert Path("src/dunnage.lock").read_text() == lock
    dunnage.create("importer", upgrade=True)
    (pin,) = yaml.safe_load(Path("importer/dunnage.lock").read_text())["fetched"]
    assert (pin["role"], pin["name"]) == ("import", "skeleton")
