"""Recognising code that will want the internet when it runs."""

from __future__ import annotations

import re

from dunnage.errors import Location, Problem
from dunnage.hcl.ast import Block
from dunnage.kinds.terraform.pack.patterns import PatternScope

_OPTIONS = r"(?:\s+-\S+)*\s+"
_DOWNLOADERS = {
    "git": "clone|fetch|pull|ls-remote",
    "apt|apt-get|yum|dnf|microdnf|zypper|snap|brew|choco": "install|update|upgrade",
    "apk": "add|update|upgrade",
    r"pip[\d.]*|pipx|conda|mamba|gem|cargo": "install|download",
    "npm|pnpm|yarn": "install|add|ci|i",
    "go": "get|install",
    "helm": r"repo\s+(?:add|update)|pull|dependency\s+(?:update|build)",
    "docker|podman": "pull",
    "ansible-galaxy": r"(?:\w+\s+)?install",
}
_COMMAND = re.compile(
    r"(?<![\w.$-])(?:(?:curl|wget|npx|Invoke-WebRequest)(?=\s+\S)|"
    + "|".join(rf"(?:{tool}){_OPTIONS}(?:{verb})\b" for tool, verb in _DOWNLOADERS.items())
    + r"|kubectl(?=\s.*\s(?:-f|-k|--filename)[\s=]+https?://))"
)
_ONLY_MENTIONED = re.compile(
    r"\b(?:command\s+-v|which|type|hash)\s+\S+|\b(?:echo|printf)\s[^;|&`(]*"
)
_LOOPBACK = re.compile(r"(?<![\w.-])(?:localhost|127\.0\.0\.1|\[::1\])(?![\w.-])")
_OFFLINE = re.compile(r"--(?:no-index|offline)\b")
_IF_REACHABLE = "If it is reachable where you deploy, nothing needs to change."


def downloader_in(line: str) -> str | None:
    """The command on this line of a script that downloads something, if there is one."""
    if _LOOPBACK.search(line) or _OFFLINE.search(line):
        return None
    found = _COMMAND.search(re.sub(r"[\"',]", " ", _ONLY_MENTIONED.sub("", line)))
    return " ".join(word for word in found[0].split() if word[0] != "-") if found else None


def command_warning(command: str, location: Location) -> Problem:
    remedy = "Bundle what it fetches with `tools`, or put it or a stand-in script in place with "
    remedy += f"`workspaceFiles`. {_IF_REACHABLE}"
    # Such lines often hold a token, so the location goes without its text.
    place = Location(location.file, location.line)
    return Problem(f"`{command}` will want a network at deploy", "", remedy, place, "warning")


def block_warning(block: Block, scope: PatternScope) -> tuple[str, str] | None:
    """A summary and a remedy, for a resource that fetches something itself."""
    name = ".".join(block.labels)

    def text(attribute: str) -> str:
        return scope.text(block.attributes[attribute]) if attribute in block.attributes else ""

    if block.type == "data" and block.labels[:1] == ("http",) and not _LOOPBACK.search(text("url")):
        remedy = f"Keep the response in a file and read that, or make it an input. {_IF_REACHABLE}"
        return f"data.{name} will want a network at every plan", remedy
    if block.labels[:1] in (("helm_release",), ("helm_template",)):
        sources = (text("repository"), text("chart"))
        if any("://" in source and not _LOOPBACK.search(source) for source in sources):
            remedy = f"Keep the chart beside the module and give its path. {_IF_REACHABLE}"
            return f"{name} will download its chart at deploy", remedy
    return None
