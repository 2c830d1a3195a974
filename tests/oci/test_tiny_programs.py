"""The seed programs' bytes are what GNU as makes of the assembly that stands beside them."""

import subprocess

import pytest

from dunnage.oci.tiny_programs import LISTINGS, tiny_program
from tests.bed.images import installed

TARGETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}
PROGRAMS = [(architecture, name) for architecture in LISTINGS for name in LISTINGS[architecture]]


@pytest.mark.parametrize(("architecture", "name"), PROGRAMS)
def test_the_machine_code_is_what_the_assembler_makes(tmp_path, architecture, name):
    target = TARGETS[architecture]

    def run(tool, *arguments):
        program = installed(f"{target}-{tool}", f"binutils-{target.replace('_', '-')}")
        done = subprocess.run([program, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    rows = [line.split(maxsplit=1) for line in LISTINGS[architecture][name].strip().splitlines()]
    source = [".intel_syntax noprefix"] if architecture == "amd64" else []
    source += [assembly.partition(";")[0] for _, assembly in rows]
    (tmp_path / "program.s").write_text("\n".join(source) + "\n")
    run("as", "-o", "program.o", "program.s")
    run("objcopy", "--output-target=binary", "--only-section=.text", "program.o", "code")
    code = (tmp_path / "code").read_bytes()
    assert "".join(listed for listed, _ in rows) == code.hex()

    executable = tiny_program(name, architecture)
    (tmp_path / "executable").write_bytes(executable)
    headers = " ".join(
        run("readelf", "--file-header", "--segments", "--wide", "executable").split()
    )
    assert executable.endswith(code)
    assert f"Entry point address: {0x400000 + len(executable) - len(code):#x} " in headers
    assert {"amd64": "X86-64", "arm64": "AArch64"}[architecture] in headers
