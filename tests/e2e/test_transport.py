"""Packages in registries, at URLs, in parts, and as differences."""

# ruff: noqa: F811

import hashlib
import json
import os
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme

from dunnage import disk, host
from dunnage.archive.reader import Archive
from tests.bed.cli import CHECKOUT, EXAMPLES, package, root, write
from tests.bed.images import INDEX, MANIFEST, OciRegistry, layer_of
from tests.bed.registry import Reply
from tests.e2e.test_zarf_cli import run  # noqa: F401
from tests.sources.test_oci import HTPASSWD, PASSWORD, TokenServer, configure_docker, serving

ZARFS = CHECKOUT / "tests/fixtures/zarf"
SIGNED = ZARFS / "zarf-package-signed-image-amd64-1.0.0.tar.zst"


def placing(name, **keys):
    return {"name": name, "files": [{"source": name, "target": f"placed/{name}"}], **keys}


def source(version="1.0.0", note="one", images=(), **keys):
    """A large file that does not compress, a note, and an optional extra."""
    parts = [placing("big", required=True), placing("note", required=True)]
    parts.append(placing("extra", images=list(images)))
    folder = write(Path("src"), {"zarf.yaml": package(*parts, version=version, **keys)})
    write(folder, {"note": f"{note}\n", "extra": "extra"})
    if not (folder / "big").exists():
        (folder / "big").write_bytes(os.urandom(2_500_000))
    return folder


def created(run, *arguments):
    return Path(run("create", *arguments, "--json").json["path"])


def on_a_new_machine():
    for folder in (host.home_folder(), host.cache_folder(), Path("placed")):
        disk.remove_tree(folder)


def is_placed(name):
    return Path("placed", name).read_bytes() == Path("src", name).read_bytes()


def entries_of(path):
    with Archive(Path(path)) as archive:
        signature = archive.provenance("zarf.bundle.sig")
        return archive.definition, dict(archive.checksums), signature


def fetched(server):
    gets = [
        path for method, path, status in server.requests() if (method, status) == ("GET", "200")
    ]
    return [path.rpartition(":")[2] for path in gets if "/blobs/" in path]


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.slow
def test_publish_pull_and_deploy_with_tls_and_a_password(run, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    served = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    served.write_to_path(pem := tmp_path / "server.pem")
    (tmp_path / "htpasswd").write_text(HTPASSWD)
    auth = {"htpasswd": {"realm": "test", "path": str(tmp_path / "htpasswd")}}
    tls = {"certificate": str(pem), "key": str(pem)}
    archive = created(run, source())
    with OciRegistry(tmp_path / "r", tls=tls, auth=auth) as server:
        team, name = f"oci://{server.host}/team", f"oci://{server.host}/team/demo"
        assert "CERTIFICATE_VERIFY_FAILED" in run("publish", archive, team, code=1).err
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))
        assert "docker login" in run("publish", archive, team, code=1).err
        configure_docker(auths={server.host: {"username": "ali", "password": PASSWORD}})
        pinned = run("publish", archive, team, "--json").json["reference"]
        assert pinned.startswith(f"{name}:1.0.0@sha256:")

        on_a_new_machine()
        first = entries_of(archive)[1]
        run("inspect", f"{name}:1.0.0")
        assert not {first[f"components/{each}.tar"] for each in ("big", "note")} & {
            *fetched(server)
        }
        run("plan", pinned)
        run("deploy", f"{name}:1.0.0", "-c", "--shasum", pinned[-64:])
        assert is_placed("big")
        assert first["components/extra.tar"] not in fetched(server)

        source("1.1.0", "two")
        with monkeypatch.context() as elsewhere:
            elsewhere.setenv("DUNNAGE_CACHE", str(tmp_path / "builder"))
            run("package", "create", "src", "-o", team)
        run("package", "deploy", f"{name}:1.1.0", "-c")
        assert Path("placed/note").read_text() == "two\n"
        big = first["components/big.tar"]
        assert fetched(server).count(big) == 1
        assert sum(m == "PUT" and big in path for m, path, _ in server.requests()) == 1

        pulled = Path(run("package", "pull", pinned, "-o", "out", "--json").json["path"])
        assert (pulled.name, pulled.read_bytes()) == (archive.name, archive.read_bytes())
        assert "404" in run("deploy", f"{name}:1.0.0", "--shasum", "0" * 64, code=1).err

        on_a_new_machine()
        nested = {"name": "inner", "required": True, "package": {"source": f"{name}:1.1.0"}}
        outer = created(run, write(Path("outer"), {"dunnage.yaml": package(nested, name="outer")}))

        monkeypatch.delenv("SSL_CERT_FILE")
        unchecked = (pinned, "--insecure-skip-tls-verify")
        said = run("package", "inspect", "documentation", *unchecked, code=1).err
        assert "has no documentation" in said
        assert "nothing named demo" in run("remove", *unchecked, "-c", code=1).err
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))

        flip(next(server.storage.rglob(f"{big}/data")), 9000)
        assert "something other than" in run("inspect", pinned, "--verify", code=1).err
    on_a_new_machine()
    run("deploy", outer, "-c")
    assert is_placed("note")


@pytest.mark.slow
def test_the_layout_is_zarfs(run, oci_registry):
    def get(item):
        headers = {"Accept": f"{INDEX}, {MANIFEST}"}
        return oci_registry.client.get(f"signed-image/{item}", headers=headers).json()

    place = f"oci://{oci_registry.host}"
    name = f"{place}/signed-image:1.0.0"
    for note in ("first", "second"):
        run("p", "push", created(run, source(note=note, name="signed-image"), "-a", "arm64"), place)
        run("publish", SIGNED, place)

    index = get("manifests/1.0.0")
    by_architecture = {each["platform"]["architecture"]: each for each in index["manifests"]}
    assert [each["platform"]["os"] for each in index["manifests"]] == ["multi", "multi"]
    manifest = get(f"manifests/{by_architecture['amd64']['digest']}")
    assert manifest["config"]["mediaType"] == "application/vnd.zarf.config.v1+json"
    assert get(f"blobs/{manifest['config']['digest']}")["metadata"]["name"] == "signed-image"
    assert manifest["annotations"]["org.opencontainers.image.title"] == "signed-image"
    layers = manifest["layers"]
    assert {each["mediaType"] for each in layers} == {"application/vnd.zarf.layer.v1.blob"}
    assert layers == sorted(layers, key=lambda each: each["digest"])
    titles = {each["annotations"]["org.opencontainers.image.title"] for each in layers}
    assert titles == {*entries_of(SIGNED)[1], "zarf.yaml", "checksums.txt", "zarf.bundle.sig"}

    pulled = run("pull", name, "-a", "amd64", "--json").json["path"]
    assert (pulled, entries_of(pulled)) == (SIGNED.name, entries_of(SIGNED))
    run("deploy", name, "-a", "arm64", "-c")
    assert Path("placed/note").read_text() == "second\n"

    oci_registry.put_image("image", "1", layer_of({"a": b"1"}))
    for arguments, message in (
        (("inspect", f"{place}/image:1"), "is not a package"),
        (("pull", name, "-a", "skeleton"), "multi/amd64, multi/arm64"),
        (("publish", SIGNED, f"{place}/team:1"), "--tag"),
        (("publish", SIGNED, "oci://team"), "names no registry"),
        (("publish", created(run, source(version="")), place), "no version"),
    ):
        assert message in run(*arguments, code=1).err


@pytest.mark.slow
def test_a_credential_helper_and_tokens(run, tmp_path, monkeypatch):
    answer = json.dumps({"Username": "ali", "Secret": PASSWORD})
    write(tmp_path, {"bin/docker-credential-vault": f"#!/bin/sh\ncat >asked\necho '{answer}'\n"})
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    archive = created(run, source())
    with serving(TokenServer()) as tokens:
        tokens.authority.cert_pem.write_to_path(bundle := tmp_path / "ca.pem")
        realm = f"http://127.0.0.1:{tokens.server_port}/token"
        token = {"realm": realm, "service": "far", "issuer": "test", "rootcertbundle": str(bundle)}
        with OciRegistry(tmp_path / "r", auth={"token": token}) as server:
            assert "401" in run("publish", archive, f"oci://{server.host}", code=1).err
            configure_docker(credHelpers={server.host: "vault"})
            said = run("publish", archive, f"oci://{server.host}", "--tag", "stable").text
            on_a_new_machine()
            said += run("deploy", f"oci://{server.host}/demo:stable", "-c").text
    assert is_placed("big")
    assert Path("asked").read_text() == server.host
    assert PASSWORD not in said


class FlakyProxy(BaseHTTPRequestHandler):
    """Refuses each request once, and moves blobs elsewhere, where it cuts a large one short."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen, key = self.server.seen, (self.command, self.path.split("/uploads/")[0])
        if key not in seen:
            seen.add(key)
            return self.answer(429 if len(seen) % 2 else 503, {"Retry-After": "0"})
        if self.command == "GET" and "/blobs/" in self.path and "?" not in self.path:
            return self.answer(307, {"Location": f"{self.path}?moved"})
        behind = self.server.behind
        reply = behind.client.request(
            self.command, behind.url + self.path, headers=dict(self.headers), content=body
        )
        is_cut = reply.status_code == 200 and len(reply.content) > 1_000_000
        return self.answer(reply.status_code, reply.headers, reply.content[: is_cut * 999 or None])

    do_GET = do_HEAD = do_POST = do_PUT = relay  # noqa: N815

    def answer(self, status, headers, body=b""):
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        """Quiet."""


@pytest.mark.slow
def test_refusals_redirects_and_a_cut_in_both_directions(run, oci_registry):
    archive = created(run, source())
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), FlakyProxy)) as proxy:
        proxy.seen, proxy.behind = set(), oci_registry
        place = f"oci://127.0.0.1:{proxy.server_port}"
        reference = run("publish", archive, place, "--json").json["reference"]
        on_a_new_machine()
        pulled = run("pull", reference, "-o", "out", "--json").json["path"]
    assert Path(pulled).read_bytes() == archive.read_bytes()
    assert {method for method, _ in proxy.seen} == {"GET", "HEAD", "POST", "PUT"}
    assert [status for *_, status in oci_registry.requests()].count("206") == 1


@pytest.mark.slow
def test_a_skeleton_is_imported_by_url(run, oci_registry, programs, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.bin}{os.pathsep}{os.environ['PATH']}")
    greeting = {"source": "hello.txt", "target": "placed/###ZARF_PKG_TMPL_WHO###"}
    library = package(
        {"name": "hello", "files": [greeting]}, root("infra"), name="library", version="2.0"
    )
    files = {
        "package/dunnage.yaml": library,
        "package/hello.txt": "hello",
        "package/infra/main.tf": 'module "m" { source = "../../modules/m" }\n'
        'output "said" { value = module.m.said }',
        "package/infra/terraform.tfstate": "a secret",
        "modules/m/main.tf": 'output "said" { value = "from the module" }',
        "unrelated.txt": "a secret",
    }
    write(Path("library"), files)
    run("publish", "library/package", f"oci://{oci_registry.host}")
    shutil.rmtree("library")
    assert not any(b"a secret" in each.read_bytes() for each in oci_registry.storage.rglob("data"))

    url = f"oci://{oci_registry.host}/library:2.0"
    mine = {"name": "mine", "required": True, "import": {"url": url, "name": "hello"}}
    infra = {"name": "infra", "required": True, "import": {"url": url}}
    write(Path("src"), {"dunnage.yaml": package(mine, infra)})
    run("deploy", "src", "--set-template", "WHO=ali", "-c")
    assert Path("placed/ali").read_text() == "hello"
    assert run("output", "demo", "infra", "said").out.strip() == "from the module"

    assert "skeleton" in run("deploy", url, "-a", "skeleton", "-c", code=1).err
    write(Path("src"), {"dunnage.yaml": package(infra | {"name": "infr"})})
    said = run("create", "src", code=1).err
    assert ("no component 'infr'" in said, "src/dunnage.yaml:" in said) == (True, True)


def test_a_package_at_a_url(run, registry):
    data = created(run, source()).read_bytes()
    url, shasum = registry.url + "/moved.tar.zst", hashlib.sha256(data).hexdigest()
    registry.add_file("/demo.tar.zst", data)
    registry.replies["/moved.tar.zst"] = Reply(status=302, headers=(("Location", "/demo.tar.zst"),))
    registry.next_replies["/demo.tar.zst"] = [Reply(status=503)]
    on_a_new_machine()

    assert "--shasum" in run("deploy", url, "-c", code=1).err
    assert "checksum" in run("deploy", url, "-c", "--shasum", "0" * 64, code=1).err
    assert not Path("placed").exists()
    run("inspect", url, "--shasum", shasum)
    run("deploy", url, "-c", "--shasum", shasum)
    assert is_placed("big")


def test_the_token_of_a_signed_url_does_not_travel(run, registry):
    data, path = created(run, source()).read_bytes(), "/demo.tar.zst"
    query = "?v=1&X-Amz-Signature=s3cret&private_token=s3cret"
    for each in (path, path + query):
        registry.add_file(each, data)
    fetched_from = {
        "source": registry.url + path + query,
        "shasum": hashlib.sha256(data).hexdigest(),
    }
    inner = {"name": "inner", "required": True, "package": fetched_from}
    copy = {"name": "copy", "required": True, "files": [fetched_from | {"target": "placed/copy"}]}
    outer = created(run, write(Path("outer"), {"dunnage.yaml": package(inner, copy, name="outer")}))
    on_a_new_machine()
    run("deploy", outer, "-c")
    assert Path("placed/copy").read_bytes() == data
    assert f"{path}?v=1\n" in run("inspect", "definition", outer).out
    kept = [each for each in host.home_folder().rglob("*") if each.is_file()]
    assert kept
    assert not [each for each in kept if b"s3cret" in each.read_bytes()]


@pytest.mark.parametrize("uncompressed", [False, True])
def test_a_split_package(run, monkeypatch, uncompressed):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    definition = source() / "zarf.yaml"
    switch = f"metadata:\n  uncompressed: {json.dumps(uncompressed)}"
    definition.write_text(definition.read_text().replace("metadata:", switch))
    whole = created(run, "src", "-m", "3")
    first = created(run, "src", "--max-package-size", "1", "-o", "disc")
    parts = sorted(Path("disc").iterdir())
    assert [each.name for each in parts] == [f"{whole.name}.part00{n}" for n in range(4)]
    assert [each.stat().st_size for each in parts[1:3]] == [1_000_000] * 2
    assert b"".join(each.read_bytes() for each in parts[1:]) == whole.read_bytes()
    shasum, described = (
        hashlib.sha256(whole.read_bytes()).hexdigest(),
        json.loads(first.read_text()),
    )
    zarfs = {"Sha256Sum": shasum, "Bytes": whole.stat().st_size, "Count": 3}
    assert zarfs.items() <= described.items()
    on_a_new_machine()

    def refusal():
        return " ".join(run("deploy", first, "-c", code=1).err.split())

    good = parts[2].read_bytes()
    parts[2].unlink()
    assert f"lacks {parts[2].name}" in refusal()
    parts[2].write_bytes(good)
    flip(parts[2], 500_000)
    assert f"{parts[2].name} is damaged" in refusal()
    first.write_text(json.dumps(zarfs))
    assert "does not tell which" in refusal()
    parts[2].write_bytes(good[:-1])
    assert f"{parts[2].name} is damaged" in refusal()
    assert not Path("placed").exists()

    parts[2].write_bytes(good)
    run("deploy", first, "-c", "--shasum", shasum)
    assert is_placed("big")
    assert sorted(Path("disc").iterdir()) == parts


def test_differentials_in_a_chain(run, oci_registry, monkeypatch):
    monkeypatch.setenv("COSIGN_PASSWORD", "")
    run("tools", "gen-key")
    oci_registry.put_image("app", "1", layer_of({"a": os.urandom(300_000)}))

    def version(number, note, *flags):
        return created(run, source(number, note, images=[f"{oci_registry.host}/app:1"]), *flags)

    one = version("1", "one")
    two = version("2", "two", "--differential", one, "--signing-key", "cosign.key")
    three = version("3", "two", "--differential", two)
    assert three.name == f"zarf-package-demo-{host.architecture()}-2-differential-3.tar.zst"
    assert two.stat().st_size < 20_000
    on_a_new_machine()

    run("inspect", three, "--verify")
    said = run("deploy", three, "-c", code=1).err
    assert (two.name in said, one.name in said, "--base" in said) == (True, True, True)
    assert "nor in --base" in run("deploy", three, "-c", "--base", one, code=1).err
    assert run("status", "--json").json == {"deployments": []}
    run("deploy", three, "-c", "--base", two, "--base", one)
    assert (is_placed("big"), is_placed("note")) == (True, True)

    reference = run("publish", two, f"oci://{oci_registry.host}", "--json").json["reference"]
    assert ":1-differential-2@" in reference
    run("deploy", reference, "-c", "--key", "cosign.pub")


@pytest.mark.slow
def test_a_one_line_edit_of_the_quickstart(cli, offline, tmp_path):
    folder = shutil.copytree(EXAMPLES / "quickstart", tmp_path / "quickstart")
    old = cli.json("create", folder, "-o", offline.cwd, "-m", "20")["path"]
    main = folder / "site/main.tf"
    main.write_text(main.read_text().replace("server_name", "names"))
    new = cli.json("create", folder, "-o", offline.cwd, "--differential", old)["path"]
    assert Path(new).stat().st_size < 100_000

    assert "needs its base" in offline("deploy", new, "--confirm", code=1).err
    offline("deploy", new, "--confirm", "--base", old)

    config = Path(offline("output", "quickstart", "site", "config_file").out.strip())
    assert config.read_text().startswith("names ")

    main.write_text(main.read_text() + 'output "added" { value = "later" }\n')
    assert "own base" in cli("create", folder, "-o", offline.cwd, "--differential", new, code=1).err
    newer = cli.json("create", folder, "-o", offline.cwd / "newer", "--differential", new)["path"]
    assert offline.json("deploy", newer, "--confirm")["total"] == {}
    assert offline.json("output", "quickstart", "site")["added"] == "later"
