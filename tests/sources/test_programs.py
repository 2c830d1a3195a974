import io
import json
import os
import shutil
import struct
import tarfile

import pytest

from dunnage import disk, host
from dunnage.definition.models import EngineSettings, Tool
from dunnage.errors import DunnageError
from dunnage.events import Transfer
from dunnage.sources import elf
from dunnage.sources.tools import fetch_engine, fetch_tool
from tests.bed.programs import ENGINE_COMMANDS, ENGINE_VERSIONS
from tests.bed.registry import sha256, tar_of, zip_of

HERE = host.this_platform()
ELSEWHERE = "darwin/arm64" if HERE.startswith("linux") else "linux/amd64"
HELLO = b"#!/bin/sh\necho hello\n"


def engine(build, platform=HERE, **settings):
    wanted = EngineSettings.model_validate(settings)
    return fetch_engine(wanted, platform=platform, base=build.folder, fetcher=build.fetcher)


def tool(build, platform=HERE, **settings):
    wanted = Tool.model_validate(settings)
    return fetch_tool(wanted, platform=platform, base=build.folder, fetcher=build.fetcher)


def local_tool(build, data, platform=HERE, **settings):
    (build.folder / "download").write_bytes(data)
    return tool(build, platform, name="hello", source="download", shasum=sha256(data), **settings)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """An empty folder, which is all of PATH."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    return tmp_path / "bin"


@pytest.fixture
def publish(registry, monkeypatch, path):
    """Put a release of an engine on a mirror, laid out as its maker does it."""
    versions = []

    def publish(name, version, platform=HERE):
        monkeypatch.setenv(f"DUNNAGE_{name.upper()}_RELEASES", registry.url)
        monkeypatch.setenv(f"DUNNAGE_{name.upper()}_RELEASES_KEY", str(registry.public_key))
        command, folder = ENGINE_COMMANDS[name], "v" * (name == "opentofu") + version
        filename = f"{command}_{version}_{platform.replace('/', '_')}.zip"
        data = zip_of({command: f"#!/bin/sh\necho {version}\n", "LICENSE": ""})
        registry.add_file(f"{folder}/{filename}", data)
        registry.add_checksums(
            f"{folder}/{command}_{version}_SHA256SUMS",
            f"{sha256(data)}  {filename}\n",
            ".gpgsig" if name == "opentofu" else ".sig",
        )
        versions.append(version)
        registry.add_json("/api.json", {"versions": [{"id": each} for each in versions]})
        registry.add_json("/index.json", {"versions": {each: {} for each in versions}})
        return f"{folder}/{filename}"

    return publish


@pytest.fixture
def channel(tmp_path, monkeypatch):
    """Add a package of made-up files to a conda channel."""
    folder, packages = tmp_path / "channel", {}
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", str(folder))
    disk.write_private(folder / "noarch" / "repodata.json", b'{"packages": {}}')

    def add(name, version, files, depends=()):
        filename, data = f"{name}-{version}-0.tar.bz2", io.BytesIO()
        with (
            tarfile.open(fileobj=io.BytesIO(tar_of(files))) as source,
            tarfile.open(fileobj=data, mode="w:bz2") as target,
        ):
            for entry in source:
                target.addfile(entry, source.extractfile(entry))
        packages[filename] = {
            "name": name,
            "version": version,
            "build": "0",
            "build_number": 0,
            "depends": depends,
            "subdir": "osx-arm64",
            "sha256": sha256(data.getvalue()),
        }
        index = json.dumps({"packages": packages}).encode()
        disk.write_private(folder / "osx-arm64" / filename, data.getvalue())
        disk.write_private(folder / "osx-arm64" / "repodata.json", index)

    return add


def mach_o(*libraries):
    commands = [
        struct.pack("<III12x104s", 0xC, 128, 24, library.encode())
        for library in (*libraries, "/usr/lib/libSystem.B.dylib")
    ]
    return struct.pack("<II8xI12x", 0xFEEDFACF, 0x0100000C, len(commands)) + b"".join(commands)


def test_engine_from_conda(build, programs, engine_name):
    version = ENGINE_VERSIONS[engine_name]
    carried = engine(build, name=engine_name, conda=engine_name, version=version.rpartition(".")[0])

    assert carried.version == version
    assert f"v{version}" in build.run(carried, ENGINE_COMMANDS[engine_name], "version")


def test_engine_from_path_behind_shims(build, programs, engine_name, path, monkeypatch):
    command = ENGINE_COMMANDS[engine_name]
    (path / command).write_text(f"#!/bin/sh\n: > {path}/ran\n")
    (path / command).chmod(0o755)
    (path / "native").mkdir()
    (path / "native" / command).symlink_to(programs.bin / "yq")
    monkeypatch.setenv("PATH", f"{path}:{path}/native")
    with pytest.raises(DunnageError, match=r"(?s)is a script.*is a shim.*add 'conda: "):
        engine(build, name=engine_name)
    assert not (path / "ran").exists()

    build.again()
    monkeypatch.setenv("PATH", f"{path}:{path}/native:{programs.bin}")
    carried = engine(build, name=engine_name)
    assert carried.version == ENGINE_VERSIONS[engine_name]
    assert carried.size == programs.engine(engine_name).stat().st_size

    build.again()
    monkeypatch.setenv("PATH", str(path))
    assert engine(build, name=engine_name) == carried


def test_engine_on_path_must_match(build, programs, monkeypatch):
    monkeypatch.setenv("PATH", str(programs.bin))
    with pytest.raises(DunnageError, match=f"tofu is version {ENGINE_VERSIONS['opentofu']}"):
        engine(build, version="1.8.0")


def test_other_platforms_get_the_version_on_path(build, programs, publish, monkeypatch):
    publish("opentofu", ENGINE_VERSIONS["opentofu"], ELSEWHERE)
    publish("opentofu", "9.0.0", ELSEWHERE)
    monkeypatch.setenv("PATH", str(programs.bin))

    carried = engine(build, ELSEWHERE)

    assert build.run(carried, "tofu") == ENGINE_VERSIONS["opentofu"] + "\n"


def test_release_is_the_newest_and_then_stays_pinned(build, registry, publish, engine_name):
    for version in ("1.9.0", "1.10.1", "1.11.0-rc1"):
        publish(engine_name, version)
    carried = engine(build, name=engine_name)
    assert build.run(carried, ENGINE_COMMANDS[engine_name]) == "1.10.1\n"

    publish(engine_name, "1.12.0")
    registry.requests.clear()
    build.again()
    assert engine(build, name=engine_name) == carried
    assert (registry.requests, build.differences) == ([], [])
    assert registry.host not in build.lock_file.read_text()
    assert engine(build, name=engine_name, version="< 1.10").version == "1.9.0"

    build.again(upgrade=True)
    assert engine(build, name=engine_name).version == "1.12.0"


def test_release_must_match_its_makers_checksums(build, registry, publish):
    registry.add_file(publish("opentofu", "1.9.0"), zip_of({"tofu": HELLO}))
    with pytest.raises(DunnageError, match=r"checksum of .* is wrong"):
        engine(build, version="1.9.0")


def test_engine_from_source_is_asked_what_it_is(build, programs):
    real = programs.engine("opentofu")
    source = {"source": str(real), "shasum": sha256(real.read_bytes())}

    assert engine(build, **source).version == ENGINE_VERSIONS["opentofu"]
    with pytest.raises(DunnageError, match=r"not 1\.8\.0"):
        engine(build, version="1.8.0", **source)
    with pytest.raises(DunnageError, match="is not Terraform"):
        engine(build, name="terraform", **source)
    with pytest.raises(DunnageError, match=f"is built for {HERE}, not for {ELSEWHERE}"):
        engine(build, ELSEWHERE, **source)


@pytest.mark.parametrize(
    ("data", "inner"),
    [
        (HELLO, None),
        (zip_of({"hello": HELLO, "README": ""}), None),
        (tar_of({"./v1/hello_any": HELLO}), None),
        (tar_of({f"{HERE}/greet": HELLO, "README": ""}), "{os}/{arch}/greet"),
        (tar_of({"v1/bin/hello": '#!/bin/sh\n. "${0%/*}/../rest"', "v1/rest": HELLO}), "v1"),
    ],
    ids=["bare", "by name", "only file", "extractPath", "folder"],
)
def test_tool_from_source(build, data, inner):
    assert build.run(local_tool(build, data, extractPath=inner), "hello") == "hello\n"


def test_tool_from_a_url_for_each_platform(build, registry):
    registry.add_file(f"{ELSEWHERE}/hello", HELLO)
    settings = {
        "name": "hello",
        "source": registry.url + "/{os}/{arch}/hello",
        "shasum": {ELSEWHERE: sha256(HELLO)},
    }
    assert tool(build, ELSEWHERE, **settings).files["bin/hello"].digest == sha256(HELLO)
    with pytest.raises(DunnageError, match=f"no entry for {HERE}"):
        tool(build, **settings)


@pytest.mark.parametrize(
    ("data", "inner", "message"),
    [
        (zip_of({"bin/hello": HELLO}), "bin/helo", "Did you mean 'bin/hello'"),
        (zip_of({"a": "", "b": ""}), None, "candidates are: a, b"),
        (zip_of({"../hello": HELLO}), None, "outside its directory"),
        (zip_of({"hello": HELLO})[:-30], None, "cannot unpack"),
        (tar_of({"hello": HELLO})[:60], None, "cannot unpack"),
        (HELLO, "hello", "not a zip or tar archive"),
    ],
    ids=["typo", "ambiguous", "escape", "cut zip", "cut tar", "bare"],
)
def test_bad_archives(build, data, inner, message):
    with pytest.raises(DunnageError, match=message):
        local_tool(build, data, extractPath=inner)


def test_conda_tool_under_another_name(build, programs):
    carried = tool(build, name="yaml", conda="go-yq=4.*")
    assert carried.version in build.run(carried, "yaml", "--version")


def test_conda_tool_brings_its_libraries_and_then_needs_no_channel(build, programs, monkeypatch):
    link = build.folder / "channel"
    shutil.copytree(programs.channel, link, copy_function=os.symlink)
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", str(link))

    carried = tool(build, name="jq", conda="jq")

    assert build.run(carried, "jq", "-n", '"abc" | test("b+")') == "true\n"
    assert any(name.startswith("lib/libonig") for name in carried.files)
    assert build.warnings == []
    shutil.rmtree(link)
    build.again()
    assert tool(build, name="jq", conda="jq") == carried
    assert build.differences == []
    assert not [event for event in build.events if isinstance(event, Transfer)]


def test_conda_pins_hold_with_an_empty_cache(build, channel):
    def release(version):
        channel("hello", version, {"bin/hello": mach_o("@rpath/libhi.dylib")}, ["hi"])
        channel("hi", version, {"lib/libhi.dylib": mach_o() + version.encode(), "lib/libhi.a": ""})

    release("1.0")
    carried = tool(build, "darwin/arm64", name="hello", conda="hello")
    assert list(carried.files) == ["bin/hello", "lib/libhi.dylib"]

    release("2.0")
    disk.remove_tree(build.cache)
    build.again()
    assert tool(build, "darwin/arm64", name="hello", conda="hello") == carried
    assert build.differences == []
    assert tool(build, "darwin/arm64", name="hello", conda="hello>1.0").version == "2.0"


FIXED = json.dumps({"paths": [{"_path": "bin/hello", "prefix_placeholder": "/build"}]})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bin/hello": "#!/build/bin/python\n", "info/paths.json": FIXED}, "It is a script"),
        ({"bin/hello": mach_o("@rpath/libgone.dylib")}, "It loads lib/libgone.dylib"),
        (
            {
                "bin/hello": mach_o() + b"/build/libexec/a",
                "libexec/a": "",
                "info/paths.json": FIXED,
            },
            "its own libexec/a at a fixed path",
        ),
        ({"bin/hallo": mach_o(), "bin/other": mach_o()}, "Did you mean 'hallo'"),
    ],
    ids=["script", "library", "fixed path", "no command"],
)
def test_conda_tools_that_would_not_work_are_refused(build, channel, files, message):
    channel("hello", "1.0", files)
    with pytest.raises(DunnageError, match=message):
        tool(build, "darwin/arm64", name="hello", conda="hello")


@pytest.mark.parametrize(
    ("spec", "message"),
    [("jq=99", r"It has 1\.8\.2 of jq"), ("jq==", "does not name"), ("nothing", "has no nothing")],
)
def test_bad_conda_requests(build, programs, spec, message):
    with pytest.raises(DunnageError, match=message):
        tool(build, name="jq", conda=spec)


def test_a_channel_over_https_with_a_password(build, channel, registry, monkeypatch):
    channel("hello", "1.0", {"bin/hello": mach_o()})
    for file in build.folder.glob("channel/*/*"):
        registry.add_file(file.relative_to(build.folder).as_posix(), file)
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", f"https://ada:hunter2@{registry.host}/channel")

    assert tool(build, "darwin/arm64", name="hello", conda="hello").version == "1.0"
    assert all(authorization for _, authorization in registry.requests)


def test_an_unreadable_channel_shows_no_credentials(build, registry, monkeypatch):
    monkeypatch.setenv("DUNNAGE_CONDA_CHANNEL", f"https://ada:hunter2@{registry.host}/none")
    with pytest.raises(DunnageError, match="cannot read the conda channel") as caught:
        tool(build, name="jq", conda="jq")
    assert "hunter2" not in str(caught.value)


def test_a_cut_binary_is_not_a_program(tmp_path):
    (tmp_path / "cut").write_bytes(mach_o("@rpath/libhi.dylib")[:40])
    assert elf.inspect(tmp_path / "cut") is None
