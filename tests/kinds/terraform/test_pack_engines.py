"""What is packed runs on both real engines, elsewhere, with its sources gone."""

import json
import re
import subprocess

import pytest

from dunnage import host
from dunnage.errors import DunnageError
from dunnage.kinds.terraform.pack.providers import DEFAULT_HOSTS
from tests.bed.programs import ENGINE_VERSIONS
from tests.bed.registry import sha256, tar_of, zip_of
from tests.kinds.terraform.packing_bench import git, packing_bench

pytestmark = pytest.mark.slow


@pytest.fixture
def bench(tmp_path, engine_name, programs, monkeypatch):
    return packing_bench(tmp_path, engine_name, programs, monkeypatch)


def says(value):
    return f'output "o" {{ value = {value} }}\n'


def calls(name, source, version=None):
    version = f'  version = "{version}"\n' if version else ""
    return f'module "{name}" {{\n  source = "{source}"\n{version}}}\n'


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in (folder, *folder.rglob("*"))}


def test_a_whole_graph(bench, registry):
    inner = bench.repository(
        "inner", {"main.tf": 'resource "random_id" "a" { byte_length = 1 }\n' + says('"inner"')}
    )
    outer = bench.repository(
        "outer",
        {
            "a/main.tf": calls("b", "../b") + says('[module.b.o, file("${path.module}/../.dot")]'),
            "b/main.tf": calls("inner", f"{inner}?ref=v1") + says("module.inner.o"),
            ".dot": "dot",
        },
    )
    published = registry.add_module("acme/x/null", "1.0.0", {"sub/main.tf": says('"registry"')})
    archive = registry.add_file("m.tar.gz", tar_of({"in/main.tf": says("###ZARF_VAR_N###")}))
    bench.write(
        {
            "live/prod/main.tf": calls("local", "../../modules/./local/")
            + calls("git", f"{outer}//a?ref=v1")
            + calls("again", f"{outer}//a?ref=v1")
            + calls("archive", f"{archive}//in")
            + says("[module.local.o, module.git.o, module.again.o, module.archive.o]"),
            "modules/local/main.tf": calls("registry", f"{published}//sub", "~> 1.0")
            + 'data "external" "a" { program = ["${path.module}/../common/x.sh"] }\n'
            + 'resource "null_resource" "a" { count = ###ZARF_VAR_N### }\n'
            + says("[module.registry.o, data.external.a.result.a]"),
            "modules/common/x.sh": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n',
            "modules/common/lib.sh": """echo '{"a": "script"}'""",
        }
    )
    before = snapshot(bench.folder / "live") | snapshot(bench.folder / "modules")
    first, built = bench.pack(source="live/prod"), bench.pack(source="live/prod")
    assert snapshot(bench.folder / "live") | snapshot(bench.folder / "modules") == before
    assert (first.tar().name, first.data) == (built.tar().name, built.data)
    assert not any(".git" in name.split("/") for name in built.files)
    assert set(built.providers) == {
        f"{DEFAULT_HOSTS[bench.engine]}/hashicorp/{name}" for name in ("external", "null", "random")
    }
    commit = git(bench.base / "repositories/inner", "rev-parse", "HEAD")
    assert [pin.version for pin in built.lock.pinned("module", "infra/git.b.inner")] == [commit]
    assert [pin.version for pin in built.lock.pinned("module", "infra/local.registry")] == ["1.0.0"]
    assert not re.search(r"127\.0\.0\.1|file:", (bench.folder / "dunnage.lock").read_text())
    assert built.data.modules[".terraform/modules/git/a"] == f"{outer}//a?ref=v1"

    registry.stop()
    wanted = [["registry", "script"], ["inner", "dot"], ["inner", "dot"], 2]
    assert built.apply(ZARF_VAR_N="2") == {"o": wanted}


def test_local_modules_are_listed_as_the_engine_lists_them(bench, programs):
    sources = ("./a/", "../root/a", "./a/../b", "..//shared", "../", "../root/./b/..//a", ".\\\\b")
    bench.write({f"{name}/main.tf": "" for name in ("root/a", "shared", ".")})
    bench.write(
        {
            "root/main.tf": "".join(calls(f"m{n}", source) for n, source in enumerate(sources)),
            "root/b/main.tf": calls("up", "../a"),
        }
    )
    built = bench.pack()
    subprocess.run([programs.engine(bench.engine), "get"], cwd=bench.folder / "root", check=True)

    def listed(root):
        records = json.loads((root / ".terraform/modules/modules.json").read_text())["Modules"]
        return {record["Key"]: record for record in records}

    assert listed(built.root) == listed(bench.folder / "root")


def test_a_root_that_is_downloaded(bench):
    child = bench.repository("child", {"main.tf": says('"child"')})
    address = bench.repository(
        "live",
        {
            "prod/main.tf": 'terraform {\n  backend "local" {}\n}\n'
            + 'variable "a" {}\nvariable "b" {}\n'
            + 'import {\n  to = random_id.a\n  id = "AA"\n}\n'
            + 'resource "random_id" "a" { byte_length = 1 }\n'
            + calls("near", "../near")
            + says('[module.near.o, var.a, var.b, file("files/x")]'),
            "prod/own.tfvars": "a = 1",
            "near/main.tf": calls("child", child) + says("module.child.o"),
        },
    )
    bench.write({"site.tfvars": "b = 2", "files/x": "x"})
    source = f"{address}//prod?ref=v1"
    with pytest.raises(DunnageError, match="declares no variable 'c'"):
        bench.pack(source=source, component={"inputs": {"c": 1}})
    built = bench.pack(source=source, varFiles=["own.tfvars", "site.tfvars"], include=["files"])
    assert (built.data.root, built.data.origin) == ("prod", f"{source}/")
    assert built.lock.pinned("module", "infra")
    assert built.apply() == {"o": ["child", 1, 2, "x"]}


@pytest.mark.parametrize("engine_name", ["opentofu"])
def test_a_commit_is_downloaded_once_and_a_tag_each_time(bench):
    fixed = bench.repository("fixed", {"sub/main.tf": says(1), "sub/run": "#!/bin/sh"})
    moving = bench.repository("moving", {"main.tf": says(2)})
    commit = git(bench.base / "repositories/fixed", "rev-parse", "HEAD")
    code = calls("a", f"{fixed}//sub?ref={commit}") + calls("b", f"{moving}?ref=v1")
    bench.write({"root/main.tf": code})
    first, again = bench.pack(), bench.pack()
    assert again.notes == [f"Downloading the module {moving}?ref=v1"]
    assert (again.tar().name, vars(again.lock)) == (first.tar().name, vars(first.lock))


def test_a_root_in_an_archive_beside_the_definition(bench):
    bench.write({"root.zip": zip_of({"main.tf": says(1)})})
    built = bench.pack(source="./root.zip")
    assert str(bench.base) not in built.data.model_dump_json()
    assert built.apply() == {"o": 1}


def test_the_lock_keeps_a_registry_modules_version_while_it_fits(bench, registry):
    def publish(version):
        leaf = registry.add_module("acme/leaf/null", version, {"main.tf": says(f'"{version}"')})
        code = calls("leaf", leaf) + says(f'["{version}", module.leaf.o]')
        return registry.add_module("acme/top/null", version, {"main.tf": code})

    source = publish("1.0.0")
    bench.write({"root/main.tf": calls("m", source, ">= 1.0") + says("module.m.o")})
    first = bench.pack()
    publish("1.1.0")
    registry.requests.clear()
    again = bench.pack()
    assert (again.tar().name, vars(again.lock)) == (first.tar().name, vars(first.lock))
    assert not registry.requests
    for blob in again.fetcher.content.root.glob("sha256/*"):
        if blob.stat().st_size < 100_000:
            blob.chmod(0o600)
            blob.write_bytes(blob.read_bytes().replace(b"1.0.0", b"6.6.6"))
    assert bench.pack().tar().name == first.tar().name
    assert registry.requests
    bench.write({"root/main.tf": calls("m", source, ">= 1.1") + says("module.m.o")})
    assert bench.pack().apply() == {"o": ["1.1.0", "1.0.0"]}


@pytest.mark.parametrize("engine_name", ["terraform"])
def test_a_module_kept_for_one_engine_is_not_given_to_the_other(bench, registry, monkeypatch):
    registry.add_module("acme/x/null", "1.0.0", {"main.tf": says(1)})
    services = f'services = {{ "modules.v1" = "{registry.url}/v1/modules/" }}'
    hosts = "".join(f'host "{name}" {{\n  {services}\n}}\n' for name in DEFAULT_HOSTS.values())
    bench.write({"cli.tfrc": hosts, "root/main.tf": calls("m", "acme/x/null", "1.0.0") + says(2)})
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(bench.folder / "cli.tfrc"))
    bench.pack(engine={"name": "opentofu", "version": ENGINE_VERSIONS["opentofu"]})
    assert bench.pack().apply() == {"o": 2}


@pytest.mark.parametrize("value", [2, "###ZARF_VAR_N###"])
def test_credentials_are_not_packed(bench, registry, value):
    url = f"{registry.url}/m.tar.gz"
    secret = url.replace("://", "://me:hunter2@") + "?token=hunter2"
    bench.write({"root/main.tf": calls("m", secret.replace("m.tar", "absent.tar"))})
    with pytest.raises(DunnageError) as caught:
        bench.pack()
    (problem,) = caught.value.problems
    assert str(problem.location) == "root/main.tf:2"
    assert "404" in problem.detail
    assert not re.search(r"hunter2|m0|main\.tf:1", repr(problem))

    registry.add_file("m.tar.gz", tar_of({"main.tf": says(value)}))
    bench.write({"root/main.tf": calls("m", secret) + says("module.m.o")})
    built = bench.pack()
    files = (path for path in built.tree.rglob("*") if path.is_file())
    assert [path.name for path in files if b"hunter2" in path.read_bytes()] == []
    assert "hunter2" not in repr((built.data, built.events, vars(built.lock)))
    assert built.apply(ZARF_VAR_N="2") == {"o": 2}


def test_a_downloaded_module_is_warned_about_and_takes_none_of_the_builders_files(bench):
    code = """
        resource "terraform_data" "a" {
          provisioner "local-exec" { command = "${path.module}/get.sh ../private.txt" }
        }
    """
    bench.write({"private.txt": "private", "offline.sh": "#!/bin/sh\n"})
    (bench.base / "repositories/m").mkdir(parents=True)
    (bench.base / "repositories/m/link").symlink_to(bench.folder / "private.txt")
    address = bench.repository("m", {"main.tf": code, "get.sh": "#!/bin/sh\ncurl -O $URL\n"})
    bench.write({"root/main.tf": calls("m", address)})
    built = bench.pack(
        workspaceFiles=[{"source": "offline.sh", "target": ".terraform/modules/m/get.sh"}]
    )
    assert built.files == {"main.tf", ".terraform/modules/m/main.tf", ".terraform/modules/m/get.sh"}
    assert {str(each.location).removeprefix(address) for each in built.warnings} == {
        "/main.tf:2",
        "/link",
    }
    assert built.apply() == {}


def test_each_module_that_cannot_be_downloaded_is_named(bench, registry, monkeypatch):
    monkeypatch.setenv("TF_CLI_CONFIG_FILE", str(bench.base / "missing"))
    source = registry.add_module("acme/x/null", "1.0.0", {"main.tf": ""})
    address = bench.repository("m", {"main.tf": calls("lost", f"git::{bench.base.as_uri()}/lost")})
    bench.write({"root/main.tf": calls("a", source, "2.0.0") + calls("b", f"{address}?ref=v9")})
    with pytest.raises(DunnageError) as caught:
        bench.pack()
    assert [str(each.location) for each in caught.value.problems] == [
        "root/main.tf:2",
        "root/main.tf:6",
    ]
    bench.write({"root/main.tf": calls("b", address)})
    with pytest.raises(DunnageError) as caught:
        bench.pack()
    assert [str(each.location) for each in caught.value.problems] == [f"{address}/main.tf:2"]


@pytest.mark.parametrize("locked_host", DEFAULT_HOSTS.values())
def test_the_modules_lock_file_decides_the_version(bench, locked_host):
    bench.write(
        {
            "root/main.tf": """
                terraform {
                  required_providers {
                    nothing = { source = "HashiCorp/null", version = "~> 3.2" }
                  }
                }
                resource "null_resource" "a" { provider = nothing }
                resource "terraform_data" "b" {}
            """,
            "root/.terraform.lock.hcl": f"""
                provider "{locked_host}/hashicorp/null" {{ version = "3.2.3" }}
                provider "{locked_host}/hashicorp/unused" {{ version = "1.0.0" }}
            """,
            "root/tests/a.tftest.hcl": 'run "a" {\n  module { source = "./gone" }\n}\n',
        }
    )
    built = bench.pack()
    assert built.providers == {f"{DEFAULT_HOSTS[bench.engine]}/hashicorp/null": "3.2.3"}
    assert built.apply() == {}


def test_providers_from_json_overrides_and_checks(bench):
    in_json = {
        "terraform": {"required_providers": {"null": {"version": "3.3.0"}}},
        "resource": {"random_id": {"a": {"byte_length": 1}}},
        "provider": {"time": [{}, {"alias": "b"}]},
        "module": {"m": {"source": "./gone"}},
    }
    bench.write(
        {
            "root/main.tf.json": json.dumps(in_json),
            "root/override.tf": 'terraform {\n  required_providers {\n    null = "3.2.4"\n  }\n}\n'
            + calls("m", "./m"),
            "root/m/main.tf": b'\xef\xbb\xbfcheck "c" {\r\n  data "local_file" "f" {\r\n'
            b'    filename = "override.tf"\r\n  }\r\n  assert {\r\n'
            b'    condition = data.local_file.f.id != ""\r\n    error_message = "x"\r\n'
            b"  }\r\n}\r\n",
        }
    )
    built = bench.pack()
    versions = {name.rpartition("/")[2]: version for name, version in built.providers.items()}
    assert (set(versions), versions["null"]) == ({"local", "null", "random", "time"}, "3.2.4")
    assert built.apply() == {}


def test_constraints_that_no_version_meets_are_all_shown(bench):
    def requires(version):
        return f'terraform {{\n  required_providers {{\n    null = "{version}"\n  }}\n}}\n'

    bench.write(
        {"root/a.tf": requires("3.2.3") + calls("m", "./m"), "root/m/b.tf": requires("3.3.0")}
    )
    with pytest.raises(DunnageError) as caught:
        bench.pack()
    (problem,) = caught.value.problems
    assert str(problem.location) == "root/a.tf:3"
    assert "root/m/b.tf:3 asks for 3.3.0" in problem.detail


def test_each_platform_gets_its_engine_and_providers_under_one_lock_file(bench, registry, programs):
    other = "windows/arm64"
    null = programs.provider("null", "3.2.4")
    origin = DEFAULT_HOSTS[bench.engine]
    builds = {host.this_platform(): null, other: {"terraform-provider-null.exe": "foreign"}}
    published = [
        registry.add_provider("hashicorp/null", "3.2.4", files, platform=platform, origin=origin)
        for platform, files in builds.items()
    ]
    hashes = json.dumps([each.zh for each in published])
    bench.write(
        {
            "root/main.tf": 'resource "null_resource" "a" {}',
            "root/.terraform.lock.hcl": f'provider "{published[0].address}" {{\n'
            f'  version = "3.2.4"\n  hashes = {hashes}\n}}\n',
            "engines/windows": b"MZ",
        }
    )
    (bench.folder / "engines" / host.operating_system()).symlink_to(programs.engine(bench.engine))
    sums = {p: sha256((bench.folder / "engines" / p.split("/")[0]).read_bytes()) for p in builds}
    engine = {"name": bench.engine, "source": "engines/{os}", "shasum": sums}
    engine["version"] = ENGINE_VERSIONS[bench.engine]
    built = bench.pack(engine=engine, platforms=tuple(builds), mirrors=(registry.mirror_url,))
    assert {(each.role, each.platform) for each in built.carried} == {
        (role, platform) for role in ("engine", "provider") for platform in builds
    }
    lock_file = (built.root / ".terraform.lock.hcl").read_text()
    assert all(each.h1 in lock_file for each in published)
    assert built.apply() == {}
