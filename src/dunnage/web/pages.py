"""Whole pages. Each holds its own style and script, and may load nothing else."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from dunnage import display
from dunnage.deployment.results import Plan
from dunnage.errors import Problem
from dunnage.packager.options import Options
from dunnage.state.drift import DriftCheck
from dunnage.verbs.status import DeploymentStatus
from dunnage.version import __version__
from dunnage.web import words
from dunnage.web.graph import Drawing, Vertex, draw
from dunnage.web.reports import DeploymentReport, problems_of_check, report_of, report_of_check


def status_page(
    deployments: Sequence[DeploymentStatus], options: Options | None, *, filters: str = ""
) -> str:
    reports = [report_of(each, options or {}) for each in deployments]
    return _render("status.html", title="Status", reports=reports, filters=filters)


def drift_page(checks: Sequence[DriftCheck], options: Options | None, *, filters: str = "") -> str:
    reports = list(filter(None, (report_of_check(each, options or {}) for each in checks)))
    problems = [problem for each in checks for problem in problems_of_check(each)]
    return _render(
        "status.html", title="Drift", reports=reports, problems=problems, filters=filters
    )


def plan_page(plan: Plan) -> str:
    vertices = [
        Vertex(n.node, n.kind, n.layer, n.needs, words.planned_state(n)) for n in plan.nodes
    ]
    return _render("plan.html", plan=plan, drawing=draw(vertices))


def served_page(
    reports: Sequence[DeploymentReport], problems: Sequence[Problem], *, listing: bool
) -> str:
    """The list of deployments, or one of them."""
    return _render(
        "status.html",
        title="Status",
        reports=reports,
        problems=problems,
        served=True,
        listing=listing,
    )


@cache
def content_policy() -> str:
    def allowed(name: str) -> str:
        digest = hashlib.sha256(_static(name).encode()).digest()
        return f"'sha256-{base64.b64encode(digest).decode()}'"

    return (
        f"default-src 'none'; style-src {allowed('page.css')}; script-src {allowed('page.js')}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


def _render(template: str, **values: Any) -> str:
    usual = {"problems": (), "filters": "", "served": False, "listing": False}
    return _environment().get_template(template).render(usual | values, now=datetime.now(UTC))


@cache
def _static(name: str) -> str:
    return (files("dunnage.web") / "static" / name).read_text(encoding="utf-8")


def _drawing_of(deployment: DeploymentStatus) -> Drawing:
    nodes = deployment.nodes
    return draw([Vertex(n.node, n.kind, n.layer, n.needs, words.node_state(n)) for n in nodes])


def _shown(data: Any) -> Any:
    if data is None:
        return ""
    return data if hasattr(data, "__html__") else display.visible(str(data))


def _anchor(*names: str) -> str:
    """Make a unique HTML id from any names."""
    return "n" + hashlib.sha256(ascii(names).encode()).hexdigest()[:12]


def _shortened(text: str, most: int) -> str:
    """Shorten a name in the middle, because related names differ at the end."""
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dunnage.web"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "literal": display.literal,
        "shortened": _shortened,
        "number": "{:,}".format,
        "moment": lambda when: when.astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    }
    environment.globals |= {
        "words": words,
        "showing": display,
        "anchor": _anchor,
        "drawing_of": _drawing_of,
        "static": _static,
        "policy": content_policy(),
        "version": __version__,
    }
    return environment
