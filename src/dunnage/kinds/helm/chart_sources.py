"""Getting a chart's archive at `create`: from a directory, a repository, a registry or git."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dunnage import disk
from dunnage.cluster.documents import dump_documents
from dunnage.cluster.objects import dig
from dunnage.errors import DunnageError, Problem, raise_errors
from dunnage.events import Note, Warned
from dunnage.kinds.helm.chart_dependencies import (
    LocalChart,
    absolute_dependencies,
    declared,
    keep_downloads,
    lacks_dependencies,
    local_charts,
    missing_subcharts,
    read_yaml,
    repositories,
)
from dunnage.kinds.helm.chart_files import read_chart, with_subcharts, write_chart
from dunnage.kinds.helm.settings import Chart
from dunnage.network.proxies import for_git
from dunnage.process.capture import capture
from dunnage.process.redaction import without_url_credentials
from dunnage.protocol.pack import PackContext
from dunnage.protocol.pinning import pin_chart_dependencies, pin_fetched
from dunnage.sources.builtin_tools import helper_for_building
from dunnage.sources.http import shown, without_credentials
from dunnage.sources.logins import moving_login
from dunnage.sources.walker import IGNORE_FILE, Walker

_GIT_URL = re.compile(r"(?P<url>.+?\.git)/?(@\+?(?P<ref>[\w./+-]+))?")
_LOGIN = "Check 'url' and 'version', and log in with `helm repo add` or `helm registry login`."


def building_helper(name: str, context: PackContext) -> Path:
    fetcher = context.fetcher
    return fetcher.once(("helper", name), lambda: helper_for_building(name, fetcher.emit))


def run_or_explain(
    command: Sequence[str | Path], env: Mapping[str, str], summary: str, remedy: str
) -> bytes:
    done = capture(command, env=env)
    if done.code:
        detail = without_credentials(done.stderr.strip().removeprefix("Error: "))
        raise DunnageError(summary, detail=detail, remedy=remedy)
    return done.stdout


class ChartSource:
    """Fetches one chart with the user's own Helm logins, and writes nothing in their home."""

    def __init__(self, chart: Chart, context: PackContext) -> None:
        self._chart, self._context = chart, context
        self._scratch = Path(tempfile.mkdtemp(dir=context.scratch))
        self._out = disk.private_folder(self._scratch / "out")
        self._env = dict(os.environ)

    def archive(self) -> bytes:
        data = self._archive()
        for each in missing_subcharts(read_chart(data, self._chart.name)):
            self._context.fetcher.emit(Warned(problem=each))
        return data

    def _archive(self) -> bytes:
        chart = self._chart
        if chart.local_path:
            return self._from_path((self._context.definition.folder / chart.local_path).resolve())
        self._context.fetcher.emit(Note(text=f"Fetching chart {chart.name} {chart.version}"))
        if git := _GIT_URL.fullmatch(chart.url):
            return self._from_path(self._clone(git["url"], git["ref"] or chart.version))
        summary = f"cannot fetch the chart {chart.name} {chart.version} from {shown(chart.url)}"
        reference = chart.url
        if reference.startswith("oci://") and without_url_credentials(reference) != reference:
            raise DunnageError(summary, detail="Helm takes no login in an address.", remedy=_LOGIN)
        if not chart.url.startswith("oci://"):
            (repository,) = self._use_repositories([chart.url])
            self._helm(["repo", "update", repository], summary, _LOGIN)
            reference = f"{repository}/{chart.repo_name or chart.name}"
        self._fetch(["pull", reference, f"--version={chart.version}", "-d", self._out], summary)
        data = next(self._out.iterdir()).read_bytes()
        asked = (chart.url, chart.repo_name or chart.name, chart.version)
        pin_fetched(data, "chart", chart.name, self._context, *asked)
        return data

    def _from_path(self, path: Path) -> bytes:
        if path.is_file():
            read_chart(path.read_bytes(), self._chart.local_path or self._chart.git_path)
            return path.read_bytes()
        charts = local_charts(path)
        suspects = [
            each for chart in charts if not chart.vendored for each in self._copy(chart.folder)
        ]
        for each in charts:
            # A subchart that holds its own dependencies is taken as it is, as Helm takes it.
            if declared(each.folder) if each.folder == path else lacks_dependencies(each.folder):
                self._build_dependencies(each)
        self._package(self._copy_of(path), self._out)
        files = read_chart(next(self._out.iterdir()).read_bytes(), self._chart.name)
        if suspects:  # Helm has the last word, since .helmignore may list them
            packed = {(name.rpartition("/")[2], data) for name, data in with_subcharts(files)}
            raise_errors(p for f, p in suspects if (f.name, f.read_bytes()) in packed)
        for each in charts:
            for dependency in absolute_dependencies(each.folder):
                self._check_uncopied(dependency, files)
        if self._context.as_zarf and self._chart.local_path:
            # Zarf leaves them there, where actions may use them. The package does not need that.
            with suppress(OSError, DunnageError):
                for moved in keep_downloads(self._copy_of(path), path):
                    text = f"The chart no longer uses {moved.name}, which is now in {moved.parent}"
                    self._context.fetcher.emit(Note(text=text))
        return write_chart(files)

    def _package(self, copy: Path, destination: Path) -> None:
        summary = f"cannot package the chart {self._chart.name}"
        self._helm(["package", copy, "-d", destination], summary, "`helm lint` shows more.")

    def _check_uncopied(self, dependency: Path, files: Mapping[str, bytes]) -> None:
        """Helm reads a dependency with an absolute path where it is, and not from its copy."""
        walker = self._context.walker(dependency)
        for name, _ in with_subcharts(files):
            path = walker.root / name.partition("/charts/")[2].partition("/")[2]
            if path.is_file() and path.name != IGNORE_FILE and (reason := walker.reason(path)):
                raise DunnageError(
                    f"Helm would pack {walker.show(path)}, which has to stay out: {reason}",
                    remedy="Give the dependency a relative path, or list the file in .helmignore.",
                )

    def _build_dependencies(self, chart: LocalChart) -> None:
        copy, name = self._copy_of(chart.folder), "/".join((self._chart.name, *chart.parents))
        self._use_repositories(each for each in repositories(copy) if each.startswith("http"))
        unlocked = [n for n in ("Chart.lock", "requirements.lock") if not (copy / n).exists()]
        summary = f"cannot fetch the dependencies of the chart {name}"
        self._fetch(["dependency", "build", copy], summary, "Check them in its Chart.yaml.")
        pin_chart_dependencies(
            copy / "charts", declared(copy), name, self._context, has_lock=len(unlocked) < 2
        )
        for lock in unlocked:  # a new lock holds the time
            (copy / lock).unlink(missing_ok=True)
        # Helm has read these where they are, and only their copies have their own dependencies.
        for each in filter(lacks_dependencies, absolute_dependencies(copy)):
            self._package(self._copy_of(each), copy / "charts")

    def _copy(self, folder: Path) -> list[tuple[Path, Problem]]:
        """Copy what may be packed. Return the copies that must not be, each with its refusal."""
        walker = self._context.walker(folder) if self._chart.local_path else Walker(folder)
        raise_errors(filter(None, [walker.root_problem()]))
        suspects = []
        for name, path in walker.entries(follow_links=True):
            # Each copy keeps its whole path, so that `file://../common` finds its neighbour.
            copy = self._copy_of(folder) / name
            if path.is_dir():
                disk.private_folder(copy)
            elif path.is_file() and os.access(path, os.R_OK):
                shutil.copyfile(path, copy)
                if problem := walker.secret_problem(path):
                    suspects.append((copy, problem))
            elif not copy.is_symlink():
                copy.symlink_to(path)  # Helm says what is wrong with it, unless it is ignored
        return suspects

    def _copy_of(self, path: Path) -> Path:
        return self._scratch / "copy" / path.relative_to(path.anchor)

    def _use_repositories(self, urls: Iterable[str]) -> list[str]:
        """Make Helm know these, beside the user's own. Return their names."""
        answer = self._helm(["env", "HELM_REPOSITORY_CONFIG"], "cannot run Helm", "")
        own = Path(answer.decode().strip())
        listed: list[Any] = dig(read_yaml(own), "repositories") or []
        names = []
        for url in urls:
            matches = [each for each in listed if str(each["url"]).rstrip("/") == url.rstrip("/")]
            entry = matches[-1] if matches else {"name": f"source-{len(listed)}", "url": url}
            listed += [] if matches else [entry]
            if self._context.fetching.insecure_skip_tls_verify:
                entry["insecure_skip_tls_verify"] = True
            names.append(str(entry["name"]))
        file = self._scratch / "repositories.yaml"
        disk.write_private(file, dump_documents([{"repositories": listed}]).encode(), durable=False)
        self._env["HELM_REPOSITORY_CONFIG"] = str(file)
        self._env["HELM_REPOSITORY_CACHE"] = str(self._scratch / "indexes")
        return names

    def _fetch(self, arguments: list[str | Path], summary: str, remedy: str = _LOGIN) -> None:
        fetching = self._context.fetching
        if fetching.insecure_skip_tls_verify:
            arguments.append("--insecure-skip-tls-verify")
        try:
            self._helm(arguments, summary, remedy)
        except DunnageError as error:
            # --plain-http allows it, for a registry that speaks nothing else.
            if "HTTP response to HTTPS client" not in (helm_output := error.problems[0].detail):
                raise
            if not fetching.plain_http:
                remedy = "Add --plain-http to allow that."
                raise DunnageError(summary, detail=helm_output, remedy=remedy) from None
            self._helm([*arguments, "--plain-http"], summary, remedy)

    def _helm(self, arguments: Sequence[str | Path], summary: str, remedy: str) -> bytes:
        helm = building_helper("helm", self._context)
        env = self._env | {"HELM_CONTENT_CACHE": str(self._context.fetcher.cache / "helm")}
        return run_or_explain([helm, *arguments], env, summary, remedy)

    def _clone(self, url: str, ref: str) -> Path:
        folder = disk.private_folder(self._scratch / "clone")
        summary = f"cannot fetch '{ref}' from {shown(url)}"
        remedy = "Check 'url' and 'version', and that git can reach the repository."
        # A hook's GIT_DIR would point these commands at the user's own repository.
        placing = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        env = {key: value for key, value in self._env.items() if key not in placing}
        remote, env = moving_login(url, for_git(env, url) | {"GIT_TERMINAL_PROMPT": "0"})
        fetch = ["fetch", "--depth=1", "--", remote, ref]
        for command in (["init"], fetch, ["checkout", "FETCH_HEAD"]):
            run_or_explain(["git", "-C", folder, *command], env, summary, remedy)
        # The id of its files, since each version of Helm may package them differently.
        tree = ["git", "-C", str(folder), "rev-parse", "FETCH_HEAD^{tree}"]
        files = run_or_explain(tree, env, summary, remedy).strip()
        pin_fetched(files, "chart", self._chart.name, self._context, url, ref)
        path = (folder / self._chart.git_path.lstrip("/")).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.exists()):
            raise DunnageError(
                f"{shown(url)} has no {self._chart.git_path} at '{ref}'",
                remedy="'gitPath' is the chart's directory, relative to the top of the repository.",
            )
        return path
