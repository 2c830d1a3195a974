"""Ephemeral variables, encryption keys and the outputs of encrypted state reach no store."""

import base64
import hashlib
import io
import json
import zipfile

import pytest

from tests.bed.cli import package, root, write

pytestmark = pytest.mark.slow

PHRASE = "the-passphrase-of-the-state"
EPHEMERAL = """
variable "token" { ephemeral = true }
variable "login" { ephemeral = true }
variable "fixed" { ephemeral = true }
variable "preset" { ephemeral = true }
variable "size" { default = "small" }
resource "terraform_data" "it" {
  triggers_replace = var.size
  provisioner "local-exec" {
    command = "echo ${var.token} ${var.login} ${var.fixed} ${var.preset} > %s"
  }
}
"""
ENCRYPTED = """
variable "passphrase" {}
variable "round" { default = "1" }
locals { key = var.passphrase }
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = local.key
      iterations = 200000
    }
    method "aes_gcm" "cipher" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.cipher }
  }
}
resource "terraform_data" "it" {}
output "host" { value = "db.internal" }
output "login" {
  value     = { password = join("-", ["made", "inside", var.round]) }
  sensitive = true
}
"""


def found_in(folder, *secrets):
    """The files that hold a secret, or its digest. The package's own content is left out."""
    forms = [each.encode() for each in secrets]
    forms += [hashlib.sha256(json.dumps(each).encode()).hexdigest().encode() for each in secrets]
    files = (p for p in folder.rglob("*") if p.is_file() and "content" not in p.parts)
    return [path for path in files if any(form in path.read_bytes() for form in forms)]


def plan_text(file):
    """A saved plan, with the engines' plan files in it unpacked."""
    text = file.read_text()
    for node in json.loads(text)["proposal"]["nodes"].values():
        artifact = base64.urlsafe_b64decode(node["artifact"])
        if zipfile.is_zipfile(io.BytesIO(artifact)):
            with zipfile.ZipFile(io.BytesIO(artifact)) as archive:
                artifact += b"".join(map(archive.read, archive.namelist()))
        text += artifact.decode("latin-1")
    return text


def test_ephemeral_values_are_given_again_and_never_stored(cli, project, tmp_path):
    home, seen = tmp_path / "kept", tmp_path / "seen"
    cli = cli.with_env(DUNNAGE_HOME=home)
    inputs = {
        "login": "user:${{ values.api.pin }}",
        "fixed": "written-in-the-definition",
        "preset": "${{ vars.PRESET }}",
    }
    project(
        root("api", inputs=inputs),
        {"name": "note", "required": True, "actions": {"onRemove": {"before": [{"cmd": "true"}]}}},
        files={"api/main.tf": EPHEMERAL % seen},
        variables=[{"name": "PRESET", "default": "from-the-default"}],
        engine="terraform",
    )

    def given(word):
        return "--set", f"TOKEN=token-{word}", "--set-values", f"api.pin=pin-{word}"

    explained = cli("explain", "src", *given("planned")).text
    assert not any(word in explained for word in ("-planned", "not-stored")), explained
    cli("plan", "src", *given("planned"), "--out", "saved")
    secrets = ["token-planned", "pin-planned", "written-in-the-definition", "from-the-default"]
    assert [each for each in secrets if each in plan_text(tmp_path / "saved")] == []
    assert "TOKEN has no value" in cli("deploy", "src", "--plan=saved", "-c", code=1).err
    assert not seen.exists()
    cli("deploy", "src", "--plan=saved", "-c", *given("applied"))
    assert seen.read_text().split() == ["token-applied", "user:pin-applied", *secrets[2:]]

    unchanged = cli.json("plan", "src", *given("rotated"))
    assert not any(node["changes"] for node in unchanged["nodes"] if node["node"] == "api")
    assert "rotated" not in json.dumps(unchanged)
    cli("deploy", "src", "-c", "--set=SIZE=large", *given("second"))
    cli("state", "backup", "demo", "-o", home / "backup")
    assert "TOKEN has no value" in cli("rollback", "demo", "-c", "--allow-destroy", code=1).err
    cli("rollback", "demo", "-c", "--allow-destroy", *given("back"))
    assert seen.read_text().split() == ["token-back", "user:pin-back", *secrets[2:]]
    words = [
        f"{kind}-{word}" for kind in ("token", "pin") for word in ("applied", "second", "back")
    ]
    assert found_in(home, *secrets, *words) == []

    assert "TOKEN has no value" in cli("remove", "demo", "-c", code=1).err
    cli = cli.with_env(TF_VAR_token="token-exported", ZARF_VAR_API_PIN="pin-exported")
    cli("drift", "demo")
    cli("remove", "demo", "-c")


def test_encrypted_state_keeps_its_key_and_outputs_out_of_the_store(cli, project, tmp_path):
    home, note = tmp_path / "kept", tmp_path / "note"
    cli, key = cli.with_env(DUNNAGE_HOME=home), f"--set=PASSPHRASE={PHRASE}"

    def consumer(password):
        files = [{"source": "note", "target": str(note)}]
        inputs = {"PASSWORD": "${{ %s.login.password }}" % password}  # noqa: UP031
        return {"name": "app", "required": True, "inputs": inputs, "files": files}

    files = {"db/main.tf": ENCRYPTED, "note": "###ZARF_VAR_PASSWORD###\n"}
    project(root("db"), consumer("outputs.db"), files=files)
    cli("deploy", "src", "-c", key)
    assert note.read_text() == "made-inside-1\n"
    planned = cli("plan", "src", key, "--set=ROUND=2", "--out=saved")
    assert "made-inside" not in planned.text + plan_text(tmp_path / "saved")
    assert PHRASE not in plan_text(tmp_path / "saved")
    cli("deploy", "src", "--plan=saved", "-c", key)
    assert note.read_text() == "made-inside-2\n"

    assert cli("output", "demo", "db", "host").out.strip() == "db.internal"
    assert "PASSPHRASE has no" in cli("output", "demo", "db", "--show-sensitive", code=1).err
    shown = cli.json("output", "demo", "db", "--show-sensitive", key)
    assert shown["login"] == {"password": "made-inside-2"}
    assert "terraform_data.it" in cli("exec", "demo", "db", key, "--", "state", "list").out
    note.write_text("tampered")
    assert "PASSPHRASE has no" in cli("drift", "demo", "--fix", "-c", code=1).err
    cli("drift", "demo", "--fix", "-c", key)
    assert note.read_text() == "made-inside-2\n"

    note = tmp_path / "other-note"
    project(consumer("packages.demo.db"), files={"note": files["note"]}, name="user")
    cli("deploy", "src", "-c", key)
    assert note.read_text() == "made-inside-2\n"
    assert found_in(home, PHRASE, "made-inside-1", "made-inside-2") == []
    cli("remove", "user", "-c", key)
    cli("remove", "demo", "-c", key)


def test_a_unit_takes_its_key_and_token_through_the_environment(cli, project, tmp_path):
    home, seen = tmp_path / "kept", tmp_path / "seen"
    cli = cli.with_env(DUNNAGE_HOME=home)
    unit = """
locals { phrase = get_env("STATE_KEY") }
remote_state {
  backend    = "local"
  generate   = { path = "backend.tf", if_exists = "overwrite" }
  config     = { path = "terraform.tfstate" }
  encryption = { key_provider = "pbkdf2", passphrase = local.phrase }
}
inputs = { token = get_env("API") }
"""
    module = f"""
variable "token" {{ ephemeral = true }}
resource "terraform_data" "it" {{
  provisioner "local-exec" {{ command = "echo ${{var.token}} > {seen}" }}
}}
output "password" {{
  value     = join("-", ["made", "inside"])
  sensitive = true
}}
"""
    fetch = {"cmd": "echo fetched-$(echo token)", "mute": True, "setVariables": [{"name": "API"}]}
    block = {"source": "unit", "env": {"STATE_KEY": "${{ vars.KEY }}", "API": "${{ vars.API }}"}}
    project(
        {"name": "login", "required": True, "actions": {"onDeploy": {"before": [fetch]}}},
        {"name": "db", "required": True, "terragrunt": block},
        files={"unit/terragrunt.hcl": unit, "unit/main.tf": module},
        variables=[{"name": "KEY"}],
    )
    cli("deploy", "src", "-c", f"--set=KEY={PHRASE}")
    assert seen.read_text() == "fetched-token\n"
    assert found_in(home, PHRASE, "fetched-token", "made-inside") == []
    cli("remove", "demo", "-c", f"--set=KEY={PHRASE}", "--set=API=another-token")


def test_a_nested_root_whose_key_is_filled_into_its_code(cli, project, tmp_path):
    home = tmp_path / "kept"
    cli, key = cli.with_env(DUNNAGE_HOME=home), "--set=OUTER=key.txt"
    code = ENCRYPTED.replace('variable "passphrase" {}', "").replace(
        "var.passphrase", '"###ZARF_VAR_INNER###"'
    )
    inner = package(root("db"), name="inner", variables=[{"name": "INNER", "pattern": "^the-"}])
    holder = {"name": "nest", "required": True, "package": {"source": "inner"}}
    project(
        holder | {"inputs": {"INNER": "${{ vars.OUTER }}"}},
        files={"inner/dunnage.yaml": inner, "inner/db/main.tf": code},
        variables=[{"name": "OUTER", "type": "file"}],
    )
    write(tmp_path, {"key.txt": PHRASE})
    cli("deploy", "src", "-c", key)
    assert found_in(home, PHRASE, "made-inside-1") == []
    assert "OUTER has no value" in cli("remove", "demo", "-c", code=1).err
    cli("remove", "demo", "-c", key)
