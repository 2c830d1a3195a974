"""Where the paths that a definition writes lead on this machine."""

from __future__ import annotations

from pathlib import Path

from dunnage.protocol.steps import Run

TEMP = "###ZARF_TEMP###"


def temp_folder(run: Run) -> Path:
    """`###ZARF_TEMP###` to files and `$ZARF_TEMP` to actions. A deployment's nodes share it."""
    return run.step.places.workspace.parent / ".temp"


def expanded(run: Run, written: str) -> Path:
    """It is still relative if it was written so."""
    text = written.replace(TEMP, str(temp_folder(run)), 1)
    if text == "~" or text.startswith("~/"):
        return Path(run.ambient.get("HOME") or Path.home(), text[2:])
    return Path(text)
