"""Every view, of results in which every text is an awkward value."""

import dataclasses
import io
import re
import sys
import types
import typing
from datetime import UTC, datetime
from functools import cache
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pydantic import BaseModel

from dunnage import events
from dunnage.cli import main
from dunnage.cli.terminal import Terminal
from dunnage.cli.views import (
    drift,
    explanation,
    history,
    inspection,
    plan,
    problems,
    result,
    status,
)
from dunnage.cli.views.markdown import plan_markdown
from dunnage.crd.summary import Managed
from dunnage.deployment.results import Plan, Result
from dunnage.display import one_line
from dunnage.errors import DunnageError, Problem
from dunnage.packager.inspect import Inspection
from dunnage.packager.new import Started
from dunnage.state.drift import DriftCheck
from dunnage.verbs.drift_fix import Fix
from dunnage.verbs.explain.explain import Explanation
from dunnage.verbs.status import DeploymentStatus, HistoryEntry
from dunnage.web.pages import plan_page, status_page
from tests.bed.awkward import AWKWARD
from tests.bed.cli import wait_until

ALL = "".join(f"<{each}>" for each in AWKWARD)
# Views cut long texts, so the values go in a few at a time.
BATCHES = [" ".join(AWKWARD[start : start + 3]) for start in range(0, len(AWKWARD), 3)]
OWN_WORDS = {"verb": "apply", "needs": ()}
CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e]")
COLOURS = re.compile(r"\x1b\[[\d;]*m")


@cache
def fields_of(model):
    if dataclasses.is_dataclass(model):
        return typing.get_type_hints(model)
    hints = typing.get_type_hints(model)
    return {name: hints[name] for name in model.model_fields}


def filled(kind, text, above=()):
    """A value of this type with `text` wherever text can be, so new fields are covered too."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is typing.Literal:
        return "replace" if "replace" in parts else "drifted" if "drifted" in parts else parts[0]
    if origin in (types.UnionType, typing.Union, typing.Annotated):
        return filled(parts[0], text, above)
    if origin is tuple:
        return () if parts[0] in above else (filled(parts[0], text, above),)
    if origin is dict:
        keys = ("description", "name") if parts[1] is typing.Any else ()
        return dict.fromkeys((text, *keys), filled(parts[1], text, above))
    if dataclasses.is_dataclass(kind) or (isinstance(kind, type) and issubclass(kind, BaseModel)):
        make = getattr(kind, "model_construct", kind)
        fields = {k: filled(t, text, (*above, kind)) for k, t in fields_of(kind).items()}
        return make(**fields | {k: v for k, v in OWN_WORDS.items() if k in fields})
    others = {bool: False, int: 1, float: 1.0, datetime: datetime(2026, 1, 1, tzinfo=UTC)}
    return Path(text) if kind is Path else others.get(kind, text)


VIEWS = [
    (plan.plan_lines, Plan),
    (result.result_lines, Result),
    (result.shortfall_lines, Result),
    (status.overview_lines, tuple[DeploymentStatus, ...]),
    (status.deployment_lines, DeploymentStatus),
    (history.history_lines, tuple[HistoryEntry, ...]),
    (status.output_lines, dict[str, str]),
    (drift.drift_lines, tuple[DriftCheck, ...]),
    (drift.fix_lines, Fix),
    (explanation.explanation_lines, Explanation),
    (explanation.started_lines, Started),
    (inspection.summary, Inspection),
    *((lambda found, part=part: part(found)[1], Inspection) for part in inspection.PARTS.values()),
    (status.outcome_lines, Managed),
    (problems.lint_report, tuple[Problem, ...]),
]


class Screen(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True


@pytest.fixture
def screen(monkeypatch):
    """Returns a function that puts a terminal with colours in place of both streams."""
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def attach():
        monkeypatch.setattr(sys, "stdout", stream := Screen())
        monkeypatch.setattr(sys, "stderr", stream)
        return stream

    return attach


def assert_inert(written):
    assert "\x1b[31m>" not in written  # the one colour among the values
    text = COLOURS.sub("", written)
    assert CONTROLS.findall(text) == []
    assert re.findall(r"(?m)^(?:# )?Forged.*", text) == []
    return text


@pytest.mark.parametrize(("view", "kind"), VIEWS, ids=[view.__name__ for view, _ in VIEWS])
def test_a_view_shows_text(screen, view, kind):
    stream = screen()
    Terminal(as_json=False).result(None, lambda: view(filled(kind, ALL)))
    text = assert_inert(stream.getvalue())
    assert "<[bold red]x[/]><[/unopened]><[link=file:///x]y[/link]><:warning:>" in text
    assert re.search(r"<\\(x1b|u001b|e)\[2J", text)


def test_errors_progress_and_single_values_show_text(screen):
    stream = screen()
    terminal = Terminal(as_json=False)
    terminal.restyle({"--no-progress": True})
    for kind in typing.get_args(typing.get_args(events.Event)[0]):
        terminal.on_event(filled(kind, ALL))
    terminal.on_event(events.Transfer(label=ALL, done=1, finished=True))
    terminal.fail(DunnageError.of([filled(Problem, ALL)]))
    terminal.bare({ALL: ALL})
    terminal.bare(ALL.replace("\n", ""))
    assert assert_inert(stream.getvalue()).count(r"<\x1b[2J\x1b[31m>") > 10


def test_live_progress_shows_text(screen, monkeypatch):
    monkeypatch.setenv("COLUMNS", "5000")
    stream = screen()
    with (terminal := Terminal(as_json=False)):
        terminal.on_event(events.Transfer(label=ALL, done=1))
        for kind in (events.StepStarted, events.ResourceProgress):
            terminal.on_event(filled(kind, ALL))
        wait_until(lambda: stream.getvalue().count("www.a.test") > 3, "a whole frame is drawn")
    own_moves = r"\x1b\[(\?25[hl]|1A|2K)|\r"
    assert "<[bold red]x[/]>" in assert_inert(re.sub(own_moves, "", stream.getvalue()))


def test_a_usage_error_repeats_arguments_as_text(screen, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    stream = screen()
    assert main(["version", ALL.replace("\n", "")]) == 1
    assert r"\x1b]0;title\x07" in assert_inert(stream.getvalue())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.markup, self.text, self.scripts = set(), "", html.count("<script")
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.markup |= {tag, *((tag, name) for name, _ in attributes)}

    def handle_data(self, data):
        self.text += data


def status_html(text):
    found, trouble = [filled(DeploymentStatus, text)], [filled(Problem, text)]
    return "".join(status_page(found, trouble, served=True, listing=e) for e in (False, True))


def plan_html(text):
    return plan_page(filled(Plan, text))


def comment_html(text):
    comment = plan_markdown(filled(Plan, text))
    outside_fences = re.sub(r"(?ms)^(`{3,})diff$.*?^\1$", "", comment)
    assert not re.search(r"@team|https://|www\.", outside_fences)  # GitHub would make them links
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(comment)


@pytest.mark.parametrize("write", [status_html, plan_html, comment_html])
def test_a_page_gains_no_markup(write):
    plain, long = Page(write("plain")), Page(write("two\nlines, " * 20))
    for text in BATCHES:
        page = Page(html := write(text))
        assert page.markup - plain.markup - long.markup == set()
        assert page.scripts == plain.scripts
        assert html.count("</details>") == html.count("<details")
        assert CONTROLS.findall(html) == []
        assert one_line(text).strip() in page.text.replace("\n", "\\n")
