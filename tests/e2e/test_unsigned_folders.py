"""Where the machine demands signatures, --package runs no code of a folder."""

from pathlib import Path

from tests.bed.cli import package, write
from tests.e2e.test_signing import run  # noqa: F401


def test_the_package_flag_builds_no_folder(run, tmp_path, monkeypatch):  # noqa: F811
    actions = {"onCreate": {"before": [{"cmd": "touch built"}]}}
    write(Path("media"), {"dunnage.yaml": package({"name": "a", "actions": actions})})
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path, {".zarf/zarf-config.toml": "[package]\nverify = 'always'"})
    Path("zarf-config.toml").write_text("no_color = true")
    for command in ("drift demo --package", "remove demo -c --package"):
        assert "no signature to check" in run(*command.split(), "./media", code=1).err
    assert not Path("media/built").exists()
