"""Comparing deployed files with their record, and restoring those that drifted."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Any

from dunnage.kinds.files.apply import RENDERED, place
from dunnage.kinds.files.machine import check_same_machine, temp_folder
from dunnage.kinds.files.plan import change_of, with_data_loss
from dunnage.kinds.files.targets import FileTarget, placements
from dunnage.kinds.shared.drift_fix import change_undoing, fix_plan, unignored
from dunnage.process.redaction import MASK
from dunnage.protocol.changes import Action, Change
from dunnage.protocol.steps import Applied, Observed, Planned, Run
from dunnage.state.drift import Difference, Finding
from dunnage.templating.templater import Templater

_LONGEST_LINE = 120


def observe_files(run: Run) -> Observed:
    return Observed(findings=tuple(finding for _, finding in PlacedFiles(run).findings()))


class PlacedFiles:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.facts: dict[str, dict[str, Any]] = dict(run.facts.get("files", {}))

    def findings(self) -> Iterator[tuple[Path, Finding]]:
        for path in map(Path, self.facts):
            self._run.stop.check()
            # What is put there is for the deploy's own actions to use up.
            if path.is_relative_to(temp_folder(self._run)):
                continue
            if finding := self._finding(path, self.facts[str(path)]):
                if unignored(self._run, finding):  # machines may share the disk, and then agree
                    check_same_machine(self._run)
                yield path, finding

    def placement(self, path: Path) -> FileTarget:
        """As it was written: in the same place, and with what its template drew then."""
        facts = self.facts[str(path)]
        placement = self._placements[facts["address"]]
        placement.path, placement.link = path, facts.get("link", "")
        return placement

    @cached_property
    def _placements(self) -> dict[str, FileTarget]:
        run = self._run
        stored = run.store.get(run.step.key(RENDERED))
        rendered = json.loads(stored.data) if stored else {}
        found = placements(run, Templater(run))
        for each in found:
            if each.template and each.key in rendered:
                each.render_as(rendered[each.key])
        return {each.address: each for each in found}

    def _finding(self, path: Path, facts: Mapping[str, Any]) -> Finding | None:
        kind = "symlink" if "link" in facts else "file"
        about: dict[str, Any] = {"address": facts["address"], "type": kind}
        try:
            mode = (path.lstat() if kind == "symlink" else path.stat()).st_mode
        except (FileNotFoundError, NotADirectoryError):
            return Finding(**about, state="missing")
        differences = tuple(self._differences(path, facts, kind, mode))
        return Finding(**about, state="changed", differences=differences) if differences else None

    def _differences(
        self, path: Path, facts: Mapping[str, Any], kind: str, mode: int
    ) -> Iterator[Difference]:
        types = {stat.S_IFREG: "file", stat.S_IFLNK: "symlink", stat.S_IFDIR: "folder"}
        if (found := types.get(stat.S_IFMT(mode), "special file")) != kind:
            yield Difference(path="type", wanted=kind, found=found)
        elif kind == "symlink":
            if (link := path.readlink()) != Path(facts["link"]):
                found = self._run.redactor.text(os.fsencode(link).decode(errors="replace"))
                yield Difference(path="link", wanted=facts["link"], found=found)
        else:
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
            if digest != facts["sha256"]:
                yield self._content(path, facts, digest)
            if (bits := stat.S_IMODE(mode)) != facts["mode"]:
                yield Difference(path="mode", wanted=f"{facts['mode']:04o}", found=f"{bits:04o}")

    def _content(self, path: Path, facts: Mapping[str, Any], digest: str) -> Difference:
        """The first line that differs, if a plan may show both versions."""
        if facts["secrets"] == "masked":  # whoever edited it may have put in another secret
            return Difference(path="content", wanted=MASK, found=MASK, sensitive=True)
        if facts["secrets"]:  # large, binary, or with a secret that a digest would let one guess
            found = f"(other content, {path.stat().st_size:,} bytes)"
            return Difference(path="content", wanted="(as deployed)", found=found)
        shown = change_of(self._run, self.placement(path)).attributes
        for each in shown:
            if each.path == "content" and each.before != f"({path.stat().st_size:,} bytes)":
                lines = (text.splitlines(keepends=True) for text in (each.after, each.before))
                for number, pair in enumerate(zip_longest(*lines), 1):
                    if pair[0] != pair[1]:
                        ours, theirs = (_excerpt(number, line, pair) for line in pair)
                        return Difference(path="content", wanted=ours, found=theirs)
        ours, theirs = (f"sha256:{each[:12]}" for each in (facts["sha256"], digest))
        return Difference(path="content", wanted=ours, found=theirs)


def _excerpt(number: int, line: str | None, pair: tuple[str | None, ...]) -> str | None:
    if line is None:
        return None
    texts = [each or "" for each in pair]
    if len({each.removesuffix("\n") for each in texts}) > 1:  # or the ending is what differs
        line = line.removesuffix("\n")
    alike = next(i for i, (ours, theirs) in enumerate(zip_longest(*texts)) if ours != theirs)
    start = alike - _LONGEST_LINE // 2 if alike >= _LONGEST_LINE else 0
    end = start + _LONGEST_LINE
    return f"line {number}: {'…' * bool(start)}{line[start:end]}{'…' * (len(line) > end)}"


def plan_fix(run: Run) -> Planned:
    return fix_plan(run, (change for _, change in _changes(run, PlacedFiles(run))))


def fix_files(run: Run) -> Applied:
    assert run.step.previous is not None
    planned = run.planned.plan.by_address
    files, done = PlacedFiles(run), []
    for path, change in list(_changes(run, files)):
        if change.address not in planned:
            continue
        run.stop.check()
        placement, fields = files.placement(path), {each.path for each in change.attributes}
        if fields == {"mode"}:
            path.chmod(placement.mode)
        else:
            if fields == {"content"}:  # its mode is right, or is ignored
                placement.mode = stat.S_IMODE(path.stat().st_mode)
            place(run, placement, planned[change.address])
            if placement.type == "file":  # a token of the cluster's may have a new value
                files.facts[str(path)] = files.facts[str(path)] | {"sha256": placement.digest}
        done.append(change)
    resources = run.step.previous.resources
    return Applied(outputs={}, resources=resources, facts={"files": files.facts}, done=tuple(done))


def _changes(run: Run, files: PlacedFiles) -> Iterator[tuple[Path, Change]]:
    for path, found in files.findings():
        if (finding := unignored(run, found)) is None:
            continue
        placement = files.placement(path)
        if obstacle := placement.obstacle():
            raise obstacle.about(location=run.locate("files", placement.index, "target"))
        action: Action = "create" if finding.state == "missing" else "update"
        displaces = any(each.path == "type" for each in finding.differences)
        change = change_undoing(finding, "replace" if displaces else action)
        yield path, with_data_loss(change, placement)
