"""Go templates with Sprig, rendered by Helm's own engine."""

from __future__ import annotations

import base64
import re
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dunnage import disk, limits
from dunnage.errors import DunnageError, Location, suggest
from dunnage.process.capture import Captured, capture
from dunnage.templating.go_syntax import KEY_CHECK, literal, token_is_code, with_key_checks

_CHART = "apiVersion: v2\nname: dunnage\nversion: 0.0.0\n"
_CHECK = (
    f'{{{{ define "{KEY_CHECK}" }}}}'
    """
    {{- $line := index . 0 }}{{ $at := index . 1 }}{{ $path := "" }}
    {{- range $key := index . 2 }}
      {{- if ne (typeOf $at) "map[string]interface {}" }}{{ break }}{{ end }}
      {{- $path = print $path "." $key }}
      {{- if not (hasKey $at $key) }}
        {{- $known := keys $at | join "\\n" | b64enc }}
        {{- fail (printf "no-key:%d:%s:%s:" $line $path $known) }}
      {{- end }}
      {{- $at = get $at $key }}
    {{- end }}{{ end }}"""
)
_LARGE = 1 << 20
_DEFINES = re.compile(r"\{\{-?\s*(?:define|block)\b")
_RESULT = re.compile(rb'^text(\d+): "([^"]*)"$', re.MULTILINE)
_NO_KEY = re.compile(r"no-key:(\d+):([^:\s]+):([\w+/=]*):")
_PLACE = re.compile(r"dunnage/templates/_text\d+:(\d+)(?::\d+)?\)?:?")
_NOISE = re.compile(r'\s*executing "[^"]*" at <.*?>:\s|\s*Use --debug flag.*', re.DOTALL)


def render(
    texts: Mapping[str, str], data: Mapping[str, Any], *, helm: Path, tmpdir: Path
) -> dict[str, str]:
    """The keys of `texts` name them in errors."""
    templates = {name: text for name, text in texts.items() if "{{" in text}
    for name, text in templates.items():
        limits.check_size(len(text), limits.MAX_TEXT, name)
    # Within one chart, what a file defines would replace another's definition of that name.
    alone = [name for name, text in templates.items() if _DEFINES.search(text)]
    batches = [{name: templates.pop(name)} for name in alone] + [templates]
    rendered = dict(texts)
    for batch in filter(None, batches):
        rendered |= _render_together(batch, data, helm, tmpdir)
    return rendered


def check_syntax(texts: Mapping[str, str], *, helm: Path, tmpdir: Path) -> None:
    """Parse the templates and run none. One that a token's value will complete is skipped."""
    names = [name for name, text in texts.items() if "{{" in text and not token_is_code(text)]
    for name in names:
        limits.check_size(len(texts[name]), limits.MAX_TEXT, name)
    if names:
        done = _helm_template(_sources({n: texts[n] for n in names}, _SetAside()), "", helm, tmpdir)
        if done.code:
            place = re.search(r"dunnage/templates/_text(\d+)", done.stderr)
            raise _failure(names[int(place[1]) if place else 0], done.stderr)


def _render_together(
    texts: Mapping[str, str], data: Mapping[str, Any], helm: Path, tmpdir: Path
) -> dict[str, str]:
    aside = _SetAside()
    done = _helm_template(_sources(texts, aside), _results(len(texts), data), helm, tmpdir)
    if done.code and len(texts) == 1:
        raise _failure(next(iter(texts)), done.stderr)
    if done.code:  # Helm does not always say which file failed
        return {
            name: _render_together({name: text}, data, helm, tmpdir)[name]
            for name, text in texts.items()
        }
    found = {int(index): encoded for index, encoded in _RESULT.findall(done.stdout)}
    return {
        name: aside.put_back(base64.b64decode(found[index]).decode(errors="surrogateescape"))
        for index, name in enumerate(texts)
    }


class _SetAside:
    """Helm refuses a file over 5 MiB, so the plain text of a large template goes around it."""

    def __init__(self) -> None:
        self._mark = secrets.token_hex(8)
        self._texts: list[str] = []

    def take(self, text: str) -> str:
        # The white space at each end stays, for `{{-` and `-}}` to trim.
        core = text.strip(" \t\r\n")
        if len(core) < 100:
            return text
        self._texts.append(core)
        lines = "\n" * core.count("\n")
        return text.replace(core, f"{self._mark}{{{{/*{lines}*/}}}}{len(self._texts) - 1};", 1)

    def put_back(self, output: str) -> str:
        return re.sub(rf"{self._mark}(\d+);", lambda mark: self._texts[int(mark[1])], output)


def _sources(texts: Mapping[str, str], aside: _SetAside) -> list[str]:
    return [
        with_key_checks(text, aside.take if len(text) > _LARGE else str, name)
        for name, text in texts.items()
    ]


def _results(count: int, data: Mapping[str, Any]) -> str:
    """The template that runs the others."""
    lines = [f"{{{{ $data := {literal(dict(data))} }}}}"]
    for index in range(count):
        # Encoded, the output is safe from Helm's trimming and need not be YAML.
        included = f'include "dunnage/templates/_text{index}" $data | b64enc'
        lines.append(f'text{index}: "{{{{ {included} }}}}"')
    return "\n".join(lines)


def _helm_template(sources: list[str], results: str, helm: Path, tmpdir: Path) -> Captured:
    """Helm parses all of `sources`, and runs those that `results` includes."""
    files = {"Chart.yaml": _CHART, "templates/_check": _CHECK, "templates/result.yaml": results}
    # The comment keeps Helm from dropping a byte-order mark.
    files |= {f"templates/_text{index}": "{{/**/}}" + text for index, text in enumerate(sources)}
    with tempfile.TemporaryDirectory(dir=disk.private_folder(tmpdir)) as scratch:
        for name, content in files.items():
            data = content.encode(errors="surrogateescape")
            disk.write_private(Path(scratch, "chart", name), data, durable=False)
        arguments: list[str | Path] = [helm, "template", "chart"]
        return capture(arguments, env={"HOME": scratch}, cwd=Path(scratch))


def _failure(name: str, stderr: str) -> DunnageError:
    if missing := _NO_KEY.search(stderr):
        known = base64.b64decode(missing[3]).decode(errors="replace").splitlines()
        return DunnageError(
            f"the template reads {missing[2]}, which has no value",
            remedy=suggest(missing[2].rpartition(".")[2], known, noun="keys there"),
            location=Location(name, int(missing[1])),
        )
    places = list(_PLACE.finditer(stderr))
    cause = stderr[places[-1].end() :] if places else stderr.removeprefix("Error:")
    cause = re.sub(r"execution error at \(dunnage/[^)]*\):", "", _NOISE.sub(" ", cause))
    return DunnageError(
        f"the template cannot be rendered: {' '.join(cause.split())}",
        remedy="Correct the Go template, or the value that it reads.",
        location=Location(name, int(places[-1][1]) if places else None),
    )
