"""The programs that the seed registry is made of, run on this machine."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest

from dunnage import host
from dunnage.archive.content_store import ContentStore
from dunnage.cluster_init.images import read_archive
from dunnage.cluster_init.registry.extract_binary import RegistryProgram
from dunnage.cluster_init.registry.seed import borrowable
from dunnage.errors import DunnageError
from dunnage.oci.tiny_programs import tiny_program
from dunnage.sources.elf import Binary, inspect
from tests.bed.images import layer_of
from tests.bed.init_images import image_archive

linux = pytest.mark.skipif(sys.platform != "linux", reason="runs Linux programs")


def tool(folder, name, architecture=None):
    (folder / name).write_bytes(tiny_program(name, architecture or host.architecture()))
    (folder / name).chmod(0o755)
    return folder / name


def program_in(folder, *layers, **config):
    (folder / "image.tar").write_bytes(image_archive("example.org/registry:3", layers, config))
    content = ContentStore(folder / "content")
    return RegistryProgram(read_archive(folder / "image.tar", content), content)


@linux
def test_a_program_is_received_and_launched_once_it_is_complete(tmp_path):
    receive, data = tool(tmp_path, "receive"), Path("/bin/sh").read_bytes()

    def send(file, data, size):
        sized = struct.pack("<Q", size) + data
        return subprocess.run([receive, tmp_path / file], input=sized).returncode

    command = [tool(tmp_path, "launch"), "complete", "sh", "-c", 'echo "$0 $WORD"', "from"]
    env = {"WORD": "afar"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE) as waiting:
        results = [send("sh", data, len(data)), waiting.poll(), send("complete", b"", 0)]
        assert waiting.communicate()[0] == b"from afar\n"
    assert results == [0, None, 0]
    assert send("cut", b"abc", 4) == send("no/folder", b"abc", 3) == 1
    assert subprocess.run([command[0], "complete", "absent"], cwd=tmp_path).returncode == 2


def test_there_are_programs_for_two_architectures(tmp_path):
    for architecture in ("amd64", "arm64"):
        assert inspect(tool(tmp_path, "idle", architecture)) == Binary(f"linux/{architecture}")
    with pytest.raises(DunnageError, match="on s390x nodes"):
        tiny_program("idle", "s390x")


def test_a_static_program_is_found_behind_a_script_and_through_layers(tmp_path):
    """The makers' image starts a script, and adds the program in a later layer."""
    static = tiny_program("idle", "arm64")
    base = layer_of({"usr/sbin/registry": b"old", "opt/a/registry": b"old"}, {"bin": "usr/bin"})
    gone = layer_of({"usr/sbin/.wh.registry": b"", "opt/.wh..wh..opq": b""})
    top = layer_of({"./opt/real": static}, {"usr/bin/registry": "../../opt/real"})
    config = {"Entrypoint": ["/entrypoint.sh"], "Env": ["PATH=/usr/sbin:/opt/a:/bin"]}
    program = program_in(tmp_path, base, gone, top, **config)
    assert program.path == "/bin/registry"
    assert program.portable().files == {"registry": static}
    assert program.portable().command("/seed") == ["/seed/registry"]


@linux
@pytest.mark.parametrize(
    ("files", "links", "complaint"),
    [
        ({"bin/other": b""}, {"bin/registry": "registry"}, "has no program `registry`"),
        ({"bin/registry": b"#!/bin/sh\n"}, {}, "is not a 64-bit Linux program"),
        ({"bin/registry": None}, {}, "has no program `registry`"),
        ({"bin/registry": "/bin/ls"}, {}, r"cannot find /lib.*ld-"),
    ],
)
def test_an_unsuitable_image_is_named(tmp_path, files, links, complaint):
    files = {k: Path(v).read_bytes() if isinstance(v, str) else v for k, v in files.items()}
    with pytest.raises(DunnageError, match=complaint):
        program_in(tmp_path, layer_of(files, links)).portable()


class Listed:
    def __init__(self, **kinds):
        self.kinds = kinds

    def list(self, api_version, kind, fields=""):
        return self.kinds.get(kind, [])


def node(name, images=(), **spec):
    status = {"nodeInfo": {"operatingSystem": "linux", "architecture": "amd64"}}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    status["images"] = [{"names": [f"{n}@sha256:0", n], "sizeBytes": size} for n, size in images]
    return {"metadata": {"name": name}, "spec": spec, "status": status}


def test_the_surest_image_is_borrowed_first():
    def pod(where, image, **spec):
        return {"spec": {"nodeName": where, "containers": [{"image": image}], **spec}}

    tainted = node("a", [("tiny", 1)], taints=[{"key": "control-plane", "effect": "NoSchedule"}])
    pods = [pod("a", "etcd"), pod("b", "private", imagePullSecrets=[{}]), pod("b", "dns")]
    cluster = Listed(Node=[tainted, node("b", [("large", 9), ("pause", 2)])], Pod=pods)
    assert borrowable(cluster, "amd64") == [("b", n) for n in ("dns", "pause", "large", "private")]
    with pytest.raises(DunnageError, match="no node has an image to borrow"):
        borrowable(Listed(Node=[tainted, node("b")], Pod=pods[:1]), "amd64")
    with pytest.raises(DunnageError, match="a: it has the taint control-plane"):
        borrowable(Listed(Node=[tainted]), "amd64")
