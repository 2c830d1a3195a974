"""What the programs that a script starts would download."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dunnage.errors import Location, Problem
from dunnage.kinds.terraform.pack.downloads.needs import (
    ChartNeed,
    FileNeed,
    Need,
    ReleaseValues,
    chart_place,
)
from dunnage.kinds.terraform.pack.shell.files import CodeFile
from dunnage.kinds.terraform.pack.shell.text import is_known
from dunnage.kinds.terraform.pack.shell.walk import Started
from dunnage.secret_names import is_secret_name

_OPTIONS = r"(?:\s+-\S+)*\s+"
# These hold a conversation with their servers, which cannot be recorded ahead of time.
_INSTALLERS = {
    "git": "clone|fetch|pull|ls-remote",
    "apt|apt-get|yum|dnf|microdnf|zypper|snap|brew|choco": "install|update|upgrade",
    "apk": "add|update|upgrade",
    r"(?:python[\d.]* -m )?pip[\d.]*|pipx|conda|mamba|gem|cargo": "install|download",
    "npm|pnpm|yarn": "install|add|ci|i",
    "go": "get|install",
    "helm": r"dep(?:endency)?\s+(?:up|update|build)",
    "docker|podman": "pull",
    "ansible-galaxy": r"(?:\w+\s+)?install",
}
_INSTALLER = re.compile(
    r"npx\b|" + "|".join(rf"(?:{tool}){_OPTIONS}(?:{verb})\b" for tool, verb in _INSTALLERS.items())
)
_OFFLINE = re.compile(r"--(?:no-index|offline)\b|//(?:localhost|127\.0\.0\.1)\b")

_CREDENTIALS = "-u --user --oauth2-bearer -b --cookie -E --cert --key --aws-sigv4 -K --config"
_CREDENTIAL_FLAGS = "-n --netrc --netrc-file --negotiate"
_BODIES = """-d --data --data-raw --data-ascii --data-binary --data-urlencode --json -F --form
    --form-string -T --upload-file"""
_CURL_VALUED = f"""{_CREDENTIALS} {_BODIES} -o --output --output-dir -H --header -X --request -A
    --user-agent -e --referer -m --max-time --connect-timeout --retry --retry-delay -w --write-out
    --retry-max-time --proto --proto-redir --cacert --capath -x --proxy --noproxy --resolve -C -r
    --continue-at --range -c --cookie-jar -D --dump-header --max-redirs --limit-rate --url -z -y -Y
    --netrc-file --unix-socket --speed-limit --speed-time --stderr"""
_WGET_CREDENTIALS = "--user --password --http-user --http-password --certificate --load-cookies"
_WGET_BODIES = "--post-data --post-file --body-data --body-file"
_WGET_VALUED = f"""{_WGET_CREDENTIALS} {_WGET_BODIES} -O --output-document -o --output-file -a -P -t
    --directory-prefix --tries -T --timeout -w --wait --waitretry --header -U --user-agent -e -i
    --method --ca-certificate --progress --read-timeout --connect-timeout --secure-protocol"""
_HELM_VALUED = """--version --repo -n --namespace -f --values --set --set-string --set-file -d -o
    --set-json --timeout --kubeconfig --kube-context --destination --untardir --username --password
    --ca-file --cert-file --key-file --keyring --history-max --description --post-renderer
    --kube-version --output-dir --output"""

_URL = re.compile(r"""["'](https?://[^\s"']+)["']""")
_ANY_URL = re.compile(r"https?://\S+")
_FETCHES = re.compile(
    r"(?i)\b(?:urlopen|urlretrieve|(?:requests|httpx|https?|axios)\.(?:get|post|put|request)|fetch"
    r"|Net::HTTP|URI\.open|Invoke-(?:WebRequest|RestMethod)|curl|wget)\b"
)
_PLAIN_FETCH = re.compile(
    rf"urlretrieve\(\s*{_URL.pattern}\s*,|(?:urlopen|\.get|fetch|URI\.open)\(\s*{_URL.pattern}"
    r"\s*(?:,\s*(?:timeout|stream)=\w+\s*)*\)"
)


def is_credential(header: str) -> bool:
    return is_secret_name(header) or bool(re.search(r"(?i)auth|cookie|session", header))


@dataclass
class CommandReader:
    """Reads the programs of one command, in the order in which it starts them."""

    owner: str
    found: list[Need | Problem]
    read: Callable[[FileNeed], str]
    """Gives the text of a download that the script itself reads."""
    _repositories: dict[str, str] = field(default_factory=dict)

    def on_start(self, started: Started) -> str | None:
        name, line = started.words[0], " ".join(started.words)
        if (installer := _INSTALLER.match(line)) and not _OFFLINE.search(line):
            command = " ".join(word for word in installer[0].split() if word[0] != "-")
            self.found.append(_installer_warning(command, started.location))
            self.found += self._files(_ANY_URL.findall(line), started.location, is_live=True)
        elif started.source:
            self.found += self._in_other_language(started.source, started.location)
        elif name in ("curl", "wget"):
            return self._transfer(started)
        elif name == "helm":
            self.found += self._helm(started)
        elif name in ("kubectl", "oc"):
            _, options = _parse(started.words[1:], ("-f", "--filename", "-k", "--kustomize"))
            if remote := self._files(
                _given(options, "-k --kustomize"), started.location, is_live=True
            ):
                self.found += (_installer_warning(f"{name} -k", started.location), *remote)
            self.found += self._files(_given(options, "-f --filename"), started.location)
        return None

    def _files(self, words: Sequence[str], location: Location, **more: Any) -> list[FileNeed]:
        urls = (each for each in words if re.match("https?://", each))
        return [FileNeed(address=url, owner=self.owner, location=location, **more) for url in urls]

    def _transfer(self, started: Started) -> str | None:
        is_curl = started.words[0] == "curl"
        words, options = _parse(
            started.words[1:], (_CURL_VALUED if is_curl else _WGET_VALUED).split()
        )

        def given(of_curl: str, of_wget: str) -> list[str]:
            return _given(options, of_curl if is_curl else of_wget)

        if given("--unix-socket", ""):
            return None
        headers = [each.partition(":") for each in given("-H --header", "--header")]
        outputs = given("-o --output -O --remote-name --remote-name-all", "-O --output-document")
        method = "".join(given("-X --request", "--method")[-1:]).upper()
        logs_in = any(
            is_credential(name) or name.startswith("@") or not is_known(name, text)
            for name, _, text in headers
        )
        is_printed = outputs == ["-"] or (is_curl and not outputs)
        need = FileNeed(
            address="",
            owner=self.owner,
            location=started.location,
            own_authority="--cacert" * bool(given("--cacert", "")),
            headers=() if logs_in else tuple((name, text.strip()) for name, _, text in headers),
            sends_credentials=logs_in
            or bool(given(f"{_CREDENTIALS} {_CREDENTIAL_FLAGS}", _WGET_CREDENTIALS)),
            sends_body=bool(given(_BODIES, _WGET_BODIES)) or method not in ("", "GET", "HEAD"),
            is_probe=started.is_polled
            or bool(given("-I --head", "--spider"))
            or "/dev/null" in outputs
            or (is_printed and started.output == "/dev/null"),
            is_unused=is_printed and not started.is_read and started.output is None,
        )
        addresses = map(_with_scheme, (*words, *given("--url", "")))
        needs = [replace(need, address=each) for each in addresses if each]
        self.found += needs
        return "".join(map(self.read, needs)) if is_printed and started.is_read else None

    def _helm(self, started: Started) -> Iterator[Need]:
        words, options = _parse(started.words[1:], _HELM_VALUED.split())
        yield from self._files(_given(options, "-f --values"), started.location)
        match words:
            case ["repo", "add", name, url]:
                self._repositories[name] = url
                return
            case ["install" | "upgrade" | "template" | "pull" | "fetch" | "show", *_, chart]:
                repository = "".join(_given(options, "--repo")[-1:])
            case _:
                return
        if (alias := chart.partition("/")[0]) in self._repositories:
            repository, chart = self._repositories[alias], chart.partition("/")[2]
        address, chart = chart_place(repository, chart)
        sets = [(flag, *text.partition("=")[::2]) for flag, text in options if "--set" in flag]
        release = ReleaseValues(
            words[1],
            "".join(_given(options, "-n --namespace")[-1:]) or "default",
            flags=tuple((flag, name, text) for flag, name, text in sets if flag != "--set-file"),
        )
        if "://" in address:
            yield ChartNeed(
                address=address,
                chart=chart,
                owner=self.owner,
                location=started.location,
                version="".join(_given(options, "--version")[-1:]),
                verify=bool(_given(options, "--verify --prov")),
                own_authority="--ca-file" * bool(_given(options, "--ca-file")),
                release=release if words[0] in ("install", "upgrade", "template") else None,
            )

    def _in_other_language(self, code: CodeFile, caller: Location) -> Iterator[FileNeed]:
        """Only a plain call with a literal address is surely a download."""
        lines = code.text.split("\n") if _FETCHES.search(code.text) else []
        for number, line in enumerate(lines, 1):
            place = Location(code.shown, number) if code.shown else caller
            plain = {"".join(each) for each in _PLAIN_FETCH.findall(line)}
            for url in () if line.lstrip().startswith(("#", "//")) else _URL.findall(line):
                # The rest of any other address may be added where the literal ends.
                address = url if url in plain else re.sub(r"[$#]?\{.*|%s.*|$", "\0", url, count=1)
                yield from self._files([address], place)


def _with_scheme(word: str) -> str:
    """An argument of curl or wget as a URL. Empty if it is none that could be served."""
    if re.match(r"(?i)https?://", word) or not is_known(word[:1]):
        return word
    is_host = re.match(r"[\w-]+(\.[\w-]+)+(:\d+)?(/|$)", word)
    return f"http://{word}" if is_host else ""


def _parse(
    words: Sequence[str], valued: Collection[str]
) -> tuple[list[str], list[tuple[str, str]]]:
    """The plain arguments, and the options with their values. `valued` are those that take one."""
    plain, options, pending = [], [], list(words)
    while pending:
        word = pending.pop(0)
        if word == "-" or not word.startswith("-"):
            plain.append(word)
            continue
        name, has_value, value = word.partition("=") if word[1] == "-" else (word[:2], "", word[2:])
        if name in valued:
            options.append((name, value if value or has_value or not pending else pending.pop(0)))
        else:
            options.append((name, ""))
            if value and not has_value:  # as in `-fsSLo`
                pending.insert(0, f"-{value}")
    return plain, options


def _given(options: Sequence[tuple[str, str]], names: str) -> list[str]:
    return [value for name, value in options if name in names.split()]


def _installer_warning(command: str, location: Location) -> Problem:
    return Problem(
        f"`{command}` will want a network at deploy",
        remedy="Bundle what it fetches with `tools`, or put it or a stand-in script in place with "
        f"`workspaceFiles`. If it is reachable where you deploy, add `- live: {location.file}` to "
        "`downloads`.",
        location=location,
        severity="warning",
    )
