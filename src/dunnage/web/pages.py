"""Whole pages. Each holds its own style and script, and may load nothing else."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

from dunnage import display
from dunnage.deployment.results import Plan
from dunnage.deployment.suggested_commands import Access
from dunnage.errors import DunnageError, Problem
from dunnage.packager.options import Options
from dunnage.protocol.changes import Change
from dunnage.state.drift import DriftCheck
from dunnage.state.revision_details import GRAVEST_FIRST
from dunnage.verbs.report import facts, notices, verdicts
from dunnage.verbs.status import DeploymentStatus
from dunnage.version import __version__
from dunnage.web.graph import Vertex, draw
from dunnage.web.reports import DeploymentReport, report_of_check

_COMMAND = re.compile(r"`((?:dunnage|kubectl|cd) [^`\n]+)`")


def status_page(
    deployments: Sequence[DeploymentStatus],
    problems: Sequence[Problem] = (),
    *,
    title: str = "Status",
    filters: str = "",
    served: bool = False,
    listing: bool = False,
) -> str:
    """`problems` are those of the command as a whole. A `listing` links to each deployment."""
    reports = [DeploymentReport(each) for each in deployments]
    shown = {"title": title, "filters": filters, "served": served, "listing": listing}
    return _render("status.html", problems, reports=reports, **shown)


def drift_page(
    checks: Sequence[DriftCheck],
    options: Options | None,
    warnings: Sequence[Problem] = (),
    *,
    filters: str = "",
) -> str:
    reports, problems = [], list(warnings)
    for check in checks:
        if report := report_of_check(check, options or {}):
            reports.append(report)
        else:
            problems += DunnageError.of(check.problems).about(node=check.deployment).problems
        remarks = dict.fromkeys(note for node in check.nodes for note in node.notes)
        problems += (Problem(each, node=check.deployment, severity="warning") for each in remarks)
    return _render("status.html", problems, title="Drift", reports=reports, filters=filters)


def plan_page(plan: Plan, warnings: Sequence[Problem] = (), access: Access | None = None) -> str:
    """An error among `warnings` is a policy's denial of the plan."""
    nodes = plan.nodes
    vertices = [Vertex(n.node, n.kind, n.layer, n.needs, verdicts.planned_state(n)) for n in nodes]
    of_nodes = (each for node in nodes for each in notices.planned_notices(node, access or {}))
    return _render(
        "plan.html",
        warnings,
        plan=plan,
        drawing=draw(vertices),
        urgent=[*notices.plan_notices(plan), *of_nodes],
        destroyed=notices.destroyed_in(plan),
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


def _render(template: str, problems: Sequence[Problem], **values: Any) -> str:
    usual = {"filters": "", "served": False, "listing": False, "now": datetime.now(UTC)}
    usual["problems"] = notices.problem_notices(problems, {})
    return _environment().get_template(template).render(usual | values)


@cache
def _static(name: str) -> str:
    return (files("dunnage.web") / "static" / name).read_text(encoding="utf-8")


def _gravest_first(changes: Sequence[Change]) -> list[Change]:
    return sorted(changes, key=lambda each: (*GRAVEST_FIRST, "read").index(each.action))


def _shown(data: Any) -> Any:
    if data is None:
        return ""
    return data if hasattr(data, "__html__") else display.visible(str(data))


def _anchor(*names: str) -> str:
    """Make a unique HTML id from any names."""
    return "n" + hashlib.sha256(ascii(names).encode()).hexdigest()[:12]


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
        "number": "{:,}".format,
        "moment": display.moment,
        "split_at_commands": _COMMAND.split,
        "gravest_first": _gravest_first,
    }
    environment.globals |= {
        "verdicts": verdicts,
        "notices": notices,
        "facts": facts,
        "ACTIONS": GRAVEST_FIRST,
        "showing": display,
        "anchor": _anchor,
        "static": _static,
        "policy": content_policy(),
        "version": __version__,
    }
    return environment
