import shutil
import stat
from pathlib import Path

import pytest

from tests.bed.cli import EXAMPLES
from tests.bed.programs import ENGINE_VERSIONS

pytestmark = pytest.mark.slow


def test_whole_life_with_no_network(engine_name, ship, offline, tmp_path):
    source = Path(shutil.copytree(EXAMPLES / "quickstart", tmp_path / "quickstart"))
    (source / "dunnage.lock").unlink(missing_ok=True)
    definition = source / "dunnage.yaml"
    text = definition.read_text().replace("name: opentofu", f"name: {engine_name}")
    pin = f"{engine_name}={ENGINE_VERSIONS[engine_name]}"
    definition.write_text(text.replace("opentofu=1.11.5", pin))
    archive = ship(source)

    programs = offline.json("inspect", archive, "--verify")["programs"]
    assert [each["name"] for each in programs if each["role"] == "engine"] == [engine_name]

    plan = offline.json("plan", archive, "--detailed-exitcode", code=2)
    assert plan["total"] == {"create": 3, "deferred": 1}
    assert "outputs.identity.hosts" in plan["nodes"][1]["deferred"]
    assert offline.json("status") == {"deployments": []}

    deployed = offline("deploy", archive, "--confirm", "--set", "DOMAIN=gap.test")
    assert "Deployed quickstart: 5 created." in deployed.out
    hosts = offline.json("output", "quickstart", "identity")["hosts"]
    config = Path(offline("output", "quickstart", "site", "config_file").out.strip())
    assert f"server_name {hosts[0]} www.gap.test;" in config.read_text()

    key = offline("output", "quickstart", "identity", "private_key", "--show-sensitive").out
    assert key in config.with_name("site.pem").read_text()
    shown = deployed.text + offline("status", "quickstart", "--json").text
    assert key.splitlines()[1] not in shown

    states = list((offline.cwd / "state").rglob("*.tfstate*"))
    assert len(states) >= 4
    assert {stat.S_IMODE(each.stat().st_mode) for each in states} == {0o600}

    again = offline("plan", archive, "--detailed-exitcode", "--set", "DOMAIN=gap.test")
    assert "No changes." in again.out
    listed = offline("exec", "quickstart", "identity", "--", "state", "list")
    assert "random_pet.host" in listed.out.split()

    Path(archive).unlink()
    shutil.rmtree(offline.cwd / "cache", ignore_errors=True)
    assert offline.json("remove", "quickstart", "--confirm")["total"] == {"delete": 5}
    assert offline.json("status") == {"deployments": []}
    left = [each for each in (offline.cwd / "state").rglob("*") if each.is_file()]
    assert all("lock" in str(each.relative_to(offline.cwd)) for each in left)


def test_the_far_side_has_no_way_out(offline):
    links = offline.finish(offline.spawn("cat", "/proc/net/route")).out
    assert links.splitlines()[1:] == []
    offline.finish(offline.spawn("sh", "-c", "! command -v tofu && ! command -v terraform"))
