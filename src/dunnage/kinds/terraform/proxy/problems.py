"""Why the proxy refused a request, with the line of the definition that mends it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator

from dunnage.errors import Problem
from dunnage.kinds.terraform.downloads import PackedDownloads
from dunnage.kinds.terraform.proxy.messages import Refusal
from dunnage.kinds.terraform.run.json_ui import EngineReport

_OCI_MANIFEST = re.compile(r"https://([^/]+)/v2/(.*?)/?([^/]+)/(?:manifests/([^/:]+)|tags/list)")
_NOT_IN_INDEX = re.compile(r'chart "([^"]+)"(?: version "([^"]+)")? not found in (\S+) repository')


def refusal_problem(refusal: Refusal, key: str) -> Problem:
    """`key` is that of the component's block, such as `terraform`."""
    url, where = refusal.url, f"{key}.downloads"
    if refusal.cause == "altered":
        return altered_problem(url, refusal.file)
    if refusal.cause == "distrusted":
        return Problem(
            f"a program refused the certificate with which dunnage serves {url}",
            "It does not read SSL_CERT_FILE, or has a CA of its own, as with `ca_cert_pem`, "
            "`repository_ca_file` or `curl --cacert`.",
            f"Remove that setting. Or bundle nothing from that host, with this in {where}:\n"
            f"  - live: {url}",
        )
    live = f"  - live: {url.partition('?')[0]}"
    if refusal.method not in ("GET", "HEAD"):
        return Problem(
            f"the package cannot answer {refusal.method} {url}",
            "It holds downloads from that host, and only GET and HEAD are recorded.",
            f"To let it reach the real server, add this to {where} and create the package "
            f"again:\n{live}",
        )
    line = f"url: {url}"
    if url.endswith("/index.yaml"):
        line = _chart_line("NAME", url.removesuffix("/index.yaml"), None)
    elif found := _OCI_MANIFEST.fullmatch(url):
        registry, path, name, tag = found.groups()
        repository = f"oci://{registry}/{path}".rstrip("/")
        line = _chart_line(name, repository, tag and tag.replace("_", "+"))
    return Problem(
        f"the package lacks {url}",
        "If a provisioner went on without it, replace that resource afterwards.",
        f"To bundle it, add this to {where} and create the package again:\n  - {line}\n"
        f"To let it reach the real server, add this instead:\n{live}",
    )


def altered_problem(url: str, file: str) -> Problem:
    return Problem(
        f"the bundled download of {url} has been altered or lost",
        f"{file} does not have the SHA-256 that the package gives.",
        "Delete that file, and deploy the package again.",
    )


def missing_charts(report: EngineReport, downloads: PackedDownloads, key: str) -> Iterator[Problem]:
    """Find the charts that Helm missed in a bundled index. It never asks the proxy for those."""
    for diagnostic in report.diagnostics("error"):
        for name, version, repository in _NOT_IN_INDEX.findall(diagnostic.get("detail", "")):
            if downloads.response_to(f"{repository.rstrip('/')}/index.yaml"):
                yield Problem(
                    f"the package lacks the chart {f'{name} {version}'.strip()} of {repository}",
                    remedy=f"Add this to {key}.downloads and create the package again:\n"
                    f"  - {_chart_line(name, repository, version)}",
                )


def platform_problem(downloads: PackedDownloads) -> Problem | None:
    """Say why the proxy cannot work here, if that is known before a client tries."""
    encrypted = (e.address.startswith("https:") for e in downloads.responses if e.for_provider)
    platform: str = sys.platform
    if platform == "win32":
        reason = "Its proxy does not run on Windows."
    elif platform == "darwin" and any(encrypted):
        reason = "On macOS, providers ignore SSL_CERT_FILE and trust only the keychain."
    else:
        return None
    return Problem(
        f"dunnage cannot serve the downloads from {', '.join(sorted(downloads.origins()))} here",
        reason,
        "Deploy from Linux or with --runner pod, or mark them `live` under `downloads`.",
    )


def _chart_line(name: str, repository: str, version: str | None) -> str:
    return f'{{chart: {name}, repository: "{repository}", version: "{version or "VERSION"}"}}'
