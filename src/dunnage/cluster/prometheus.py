"""Prometheus's text format, in which the webhook and the controller serve their metrics."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def labels(**values: object) -> str:
    """Format labels. The values are Kubernetes names or fixed words, so none needs escaping."""
    return "{" + ",".join(f'{name}="{value}"' for name, value in values.items()) + "}"


def family(name: str, kind: str, meaning: str, samples: Mapping[str, float] | float) -> str:
    """Format a metric family. The keys of `samples` are the text that follows its name."""
    found = samples if isinstance(samples, Mapping) else {"": samples}
    lines = (f"{name}{rest} {value + 0}\n" for rest, value in found.items())
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{''.join(lines)}"


def process_metrics() -> str:
    """Format this process's CPU time and, on Linux, its memory."""
    text = family("process_cpu_seconds_total", "counter", "CPU time used.", time.process_time())
    with suppress(OSError):
        status = Path("/proc/self/status").read_text()
        resident = int(status.partition("VmRSS:")[2].split()[0]) * 1024
        text += family("process_resident_memory_bytes", "gauge", "Resident memory.", resident)
    return text
