"""Putting back the placed files that drifted, and no others."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from pathlib import Path

from dunnage.kinds.files.apply import place
from dunnage.kinds.files.diff import with_data_at_stake
from dunnage.kinds.files.drift import PlacedFiles
from dunnage.kinds.shared.drift_fix import correction, heeded, undoing
from dunnage.protocol.changes import Action, Change
from dunnage.protocol.steps import Applied, Planned, Run


def plan_fix(run: Run) -> Planned:
    return correction(run, (change for _, change in _changes(run, PlacedFiles(run))))


def fix_files(run: Run) -> Applied:
    assert run.step.planned is not None
    assert run.step.previous is not None
    planned = {change.address: change for change in run.step.planned.plan.changes}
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
        if (finding := heeded(run, found)) is None:
            continue
        placement = files.placement(path)
        if obstacle := placement.obstacle():
            raise obstacle.about(location=run.locate("files", placement.index, "target"))
        action: Action = "create" if finding.state == "missing" else "update"
        displaces = any(each.path == "type" for each in finding.differences)
        change = undoing(finding, "replace" if displaces else action)
        yield path, with_data_at_stake(change, placement)
