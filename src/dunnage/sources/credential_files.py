"""Recognising private keys, credentials files, state and saved plans, by name and by content."""

from __future__ import annotations

import os
import re
import stat
from functools import lru_cache
from pathlib import Path

from dunnage.archive import errors, extract
from dunnage.secret_names import is_secret_setting

STATE = "it is state"
PLAN = "it is a saved plan"
STATE_OR_PLAN = "it is state or a plan"
_KEY = "it holds a private key"
_CREDENTIALS = "it holds credentials"

_HEAD = 4096
_LONGEST_TEXT = 256 << 10

_STATE_NAME = re.compile(
    r".*\.tfstate([.~-].*)?(?<!\.tf)(?<!\.tofu)(?<!\.tf\.json)(?<!\.sh)", re.DOTALL
)
_SAMPLE_NAME = re.compile(r"(?i)(^|[._-])(example|sample|template|tmpl|tpl|tftpl|j2|dist)($|[._-])")
_KEY_NAME = re.compile(r"(?i)id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.*\.(key|p12|pfx|jks|keystore|ppk)")
_TRUST_STORE_NAME = re.compile(r"(?i)trust|cacerts|pub")
_CREDENTIALS_NAME = re.compile(
    r"(?i)\.env([._-][\w.-]+)?~?|[._]netrc|\.(git-credentials|pgpass|vault-token|vault[-_]pass\w*(\.txt)?)"
    r"|(.*\.)?kubeconfig|.*\.keytab"
)
# These are often harmless, so they count only if they give a secret-like name a value.
_SETTINGS_NAME = re.compile(
    r"(?i).*\.(env|tfbackend|tfrc|tfrc\.json)|(.*[._-])?backend([._-].*)?\.(hcl|conf|config|tfvars)"
    r"|\.(envrc|terraformrc|tofurc|npmrc|yarnrc\.yml|pypirc|s3cfg|boto|my\.cnf)|(terraform|tofu)\.rc"
    r"|\.?credentials(\.(json|toml|ini|ya?ml|txt))?|clouds\.yaml|rclone\.conf"
    r"|zarf-config\.\w+"
)

# A header alone is a pattern in a script, or a placeholder in a chart. A key has a body, whose
# line breaks may be escaped, as in a cloud's JSON key file.
_PEM_KEY = re.compile(
    rb"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
    rb"(?:\s|\\[rn]|[A-Z][\w-]+: [^\n\\]*+)*+(?:[A-Za-z0-9+/]\s*+){60}"
)
_WHOLE_FILE_KEY = re.compile(
    rb"\s*(-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----\s+[A-Za-z0-9]|PuTTY-User-Key-File-\d)"
    # DER: a sequence that starts with a version, and then a modulus, an algorithm or a scalar.
    rb"|\x30(\x82..|\x81.|[\x2e-\x7f])\x02\x01(\x00(\x02[\x81\x82]|\x30.\x06)|\x01\x04[\x20\x30\x42])",
    re.DOTALL,
)
_AGE_KEY = re.compile(rb"(?m)^AGE-SECRET-KEY-1[A-Z0-9]{58}")
_NOT_A_KEY = re.compile(
    rb"BEGIN (PGP |RSA )?(PUBLIC KEY|CERTIFICATE)|\A(PK\x03\x04|ssh-|[\x98\x99])"
)
_ASSIGNMENT = re.compile(
    rb"""(?m)(?:^|[\s{,:])["']?([A-Za-z_][\w.-]{0,80}+)["']?[ \t]*+[=:][ \t]*+["']?([^\s"',]++)"""
)
_PLACEHOLDER = re.compile(
    rb"(?i)[$<{\[(%~/#|>]|\.\.?/|\w+\(|(var|local)\.|(true|false|null|none|x+|\*+|\.+)$|ENC\["
    rb"|your|change.?me|replace|example|placeholder"
)
# A format's marker, and the names in it that hold a secret.
_FORMATS = (
    (rb"""(?m)^\s*"?kind"?: *"?Config\b""", rb"token|client-key-data|password|(refresh|id)-token"),
    (rb'\A\s*\{[^\0]{0,2000}"auths"\s*:', rb"auth|password|identitytoken"),
    (rb'\A\s*\{[^\0]{0,400}"(authorized_user|service_account)"', rb"refresh_token|private_key"),
    (rb'\A\s*[\[{][^\0]{0,400}"tenant(Id)?"\s*:', rb"clientSecret|client_secret|password"),
    (rb'\A\s*\{[^\0]{0,400}"AccessKeyId"\s*:', rb"SecretAccessKey"),
    (rb"\A(\s*[#;].*\n)*+\s*\[[\w .-]+\]\s*\n", rb"aws_secret_access_key"),
)
_WITH_ADDRESSES = re.compile(r"(dunnage|zarf)\.ya?ml|modules\.json|.*\.(tf|tofu|hcl)(\.json)?")
_LOGIN_IN_SOURCE = re.compile(
    rb"""(?im)(?:\b(?:source|url)"?\s*[=:]|^\s*-|\[)\s*["']?(?:\w+::)?https?://"""
    rb"""(?:[^/\s:@]+:([^/\s]+)|([^/\s:@]{20,}))@"""
)
_FORMAT_WORDS = (b"Config", b'"auths"', b'"type"', b'"tenant', b"AccessKeyId", b"aws_secret")


def state_by_name(name: str) -> str | None:
    """Return `STATE` or `PLAN` if Terraform gives such a file this name."""
    if ".tfstate" in name and _STATE_NAME.fullmatch(name):
        return STATE
    return PLAN if name == "tfplan" or name.endswith(".tfplan") else None


def secret_in(path: Path) -> str | None:
    """Return why a file may hold a secret, or None. A link's target is checked too."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None  # whoever copies it says what is wrong
    if not (stat.S_ISREG(status.st_mode) and status.st_size):
        return None
    found = _judge(str(path), (status.st_ino, status.st_size, status.st_ctime_ns))
    if not found and path.is_symlink():
        return secret_in(path.resolve())
    return found


def login_in(path: Path) -> str | None:
    """Like `secret_in`, for a definition or a module that downloads something with a login."""
    if not (_WITH_ADDRESSES.fullmatch(path.name) and path.is_file()):
        return None
    try:
        with path.open("rb") as stream:
            logins = _LOGIN_IN_SOURCE.findall(stream.read(_LONGEST_TEXT))
    except OSError:
        return None
    is_literal = any(not _PLACEHOLDER.match(password or token) for password, token in logins)
    return "an address in it has a login" if is_literal else None


@lru_cache(maxsize=1 << 17)
def _judge(path: str, _version: tuple[int, ...]) -> str | None:
    """Classify a file. This is cached, because `create` lints what it then packs."""
    name = path.rpartition(os.sep)[2]
    try:
        with open(path, "rb") as stream:  # noqa: PTH123
            data = stream.read(_HEAD)
            if data.startswith(b"PK\x03\x04") and (kind := _state_in_zip(Path(path))):
                return kind
            if b"\0" not in data:
                data += stream.read(_LONGEST_TEXT)
    except OSError:
        return None
    return state_by_name(name) or _state_in(data[:_HEAD]) or _credentials_in(name, data)


def _state_in_zip(path: Path) -> str | None:
    """An engine's saved plan is a zip file, and so is the result of `state backup`."""
    try:
        with path.open("rb") as stream, extract.open_zip(stream) as archive:
            names = archive.namelist()
    except (OSError, ValueError, errors.Malformed, *extract.DAMAGE):
        return None
    return PLAN if "tfplan" in names else STATE if "dunnage-backup.json" in names else None


def _state_in(head: bytes) -> str | None:
    """Recognise state or a plan by content, since `state pull` and `plan -out` take any name."""
    if head.startswith(b"\xff\xfe"):  # PowerShell redirects in UTF-16
        head = head.decode("utf-16", errors="replace").encode()
    if not head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return None
    keys = set(re.findall(rb'"(\w+)"\s*:', head))
    if re.search(rb'"kind":\s*"DunnagePlan"', head):
        return PLAN
    if keys >= {b"serial", b"lineage"}:
        return STATE
    if keys >= {b"format_version", b"terraform_version"} or keys >= {b"meta", b"encrypted_data"}:
        return STATE_OR_PLAN
    return None


def _credentials_in(name: str, data: bytes) -> str | None:
    if _holds_key(data):
        return _KEY
    if any(word in data for word in _FORMAT_WORDS) and not name.endswith(".md"):
        for marker, secret in _FORMATS:
            if re.search(marker, data) and any(re.fullmatch(secret, n) for n in _assigned(data)):
                return _CREDENTIALS
    if _SAMPLE_NAME.search(name) or not data.strip():
        return None
    if _KEY_NAME.fullmatch(name) and not (
        _TRUST_STORE_NAME.search(name) or _NOT_A_KEY.search(data)
    ):
        return "it is named like a private key"
    if _CREDENTIALS_NAME.fullmatch(name):
        return "it is named like a credentials file"
    if _SETTINGS_NAME.fullmatch(name):
        names = (each.decode() for each in _assigned(data))
        if any(each == "_auth" or is_secret_setting(each) for each in names):
            return _CREDENTIALS
    return None


def _holds_key(data: bytes) -> bool:
    return bool(
        _WHOLE_FILE_KEY.match(data)
        or (b"PRIVATE KEY" in data and _PEM_KEY.search(data))
        or (b"AGE-SECRET-KEY" in data and _AGE_KEY.search(data))
    )


def _assigned(data: bytes) -> list[bytes]:
    """Return the names that are assigned a literal value, outside comments."""
    code = re.sub(rb"(?m)^[ \t]*(#|;|// ).*", b"", data)
    return [name for name, value in _ASSIGNMENT.findall(code) if not _PLACEHOLDER.match(value)]
