"""From a root module's code to its bundled downloads: find, decide, fetch and describe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from dunnage import disk
from dunnage.archive.content_store import Blob
from dunnage.archive.sbom_items import Ingredient, package_url
from dunnage.cluster.documents import load_documents
from dunnage.cluster.objects import dig
from dunnage.definition.image_names import images_lacking, images_listed
from dunnage.errors import DunnageError, Interrupted, Problem, raise_errors
from dunnage.events import Note
from dunnage.hcl.values import GAP
from dunnage.kinds.helm.chart_files import read_chart
from dunnage.kinds.terraform.downloads import Chart, PackedDownloads, Release, covers
from dunnage.kinds.terraform.pack.downloads.decide import Decision, live_entry, undecided_error
from dunnage.kinds.terraform.pack.downloads.find import Code
from dunnage.kinds.terraform.pack.downloads.needs import ChartNeed, FileNeed, Need
from dunnage.kinds.terraform.pack.downloads.record import Recording, Varies
from dunnage.kinds.terraform.pack.downloads.survey import Survey
from dunnage.kinds.terraform.pack.shell.text import is_known
from dunnage.protocol.pack import PackContext

_LONGEST_READ = 1 << 20


class DownloadBundler:
    """For one root module or one Terragrunt unit."""

    def __init__(self, code: Code, survey: Survey, context: PackContext) -> None:
        self._context, self._recording = context, Recording(context)
        self.decision = survey.decide(code, partial(self._read, survey))

    def bundle(self) -> PackedDownloads | None:
        raise_errors(self.decision.problems)
        problems: list[Problem] = []
        for file in dict.fromkeys(self.decision.files):
            with _collecting(file, problems):
                self._recording.file(file)
        charts = self._charts(problems)
        raise_errors(dict.fromkeys(problems))
        responses = tuple(each for _, each in sorted(self._recording.responses.items()))
        served = PackedDownloads(responses=responses, charts=charts)
        live = tuple(sorted(set(_live_on(served.origins(), self.decision.live))))
        return served.model_copy(update={"live": live}) if responses else None

    def images(self, kube_version: str | None) -> set[str]:
        problems: list[Problem] = []
        charts = self._charts(problems, kube_version)
        raise_errors(problems)
        return set(PackedDownloads(charts=charts).images())

    def _charts(
        self, problems: list[Problem], kube_version: str | None = None
    ) -> tuple[Chart, ...]:
        """Fetch the charts, and find their images. What fails is added to `problems`."""
        if not self.decision.charts:
            return ()
        from dunnage.kinds.terraform.pack.downloads.repositories import ChartRecorder

        recorder, found = ChartRecorder(self._recording), dict[tuple[str, str], Chart]()
        for need in dict.fromkeys(self.decision.charts):
            with _collecting(need, problems):
                chart = self._describe(need, *recorder.record(need), kube_version)
                earlier = found.get(key := (chart.source, chart.archive.digest), chart)
                releases = tuple(dict.fromkeys((*earlier.releases, *chart.releases)))
                found[key] = chart.model_copy(update={"releases": releases})
        return tuple(
            sorted(found.values(), key=lambda each: (each.name, each.source, each.version))
        )

    def _describe(self, need: ChartNeed, version: str, archive: Blob, kube: str | None) -> Chart:
        from dunnage.kinds.terraform.pack.downloads.images import release_images

        context, name = self._context, need.name
        path = context.fetcher.content.path(archive.digest)
        files = read_chart(path.read_bytes(), f"what {need.shown} has as {name}")
        if not version:
            text = next(data for at, data in files.items() if at.partition("/")[2] == "Chart.yaml")
            [own, *_] = load_documents(disk.decode(text), "its Chart.yaml", unquoted=str) or [{}]
            name, version = str(dig(own, "name") or name), str(dig(own, "version") or "")
        purl = package_url("generic", [name], version, repository_url=need.shown)
        context.downloaded.append(
            Ingredient(
                role="chart",
                name=name,
                version=version,
                sha256=archive.digest,
                purl=purl,
                source=need.shown,
            )
        )
        chart = Chart(name=name, version=version, source=need.shown, archive=archive)
        if not need.release:
            return chart
        release = Release(
            address=need.owner,
            location=need.location,
            namespace=need.release.namespace if is_known(need.release.namespace) else None,
            images=release_images(need, path, files, self.decision.secrets, context, kube),
        )
        return chart.model_copy(update={"releases": (release,)})

    def _read(self, survey: Survey, secrets: set[str], need: FileNeed) -> str:
        """The text of a download that a script reads. It is unknown unless it gets bundled."""
        decision = Decision(survey.listed, secrets)
        decision.add(need)
        with _collecting(need, []):  # `bundle` reports it
            if len(decision.files) == 1 and is_known(need.address):
                body = Recording(self._context).file(decision.files[0])
                path = self._context.fetcher.content.path(body.digest)
                text = disk.decode(path.read_bytes()) if body.size <= _LONGEST_READ else GAP
                return text if is_known(text) else GAP
        return GAP


def offer_images(served: Iterable[PackedDownloads | None], context: PackContext) -> None:
    """Name the images that the bundled charts run, and that no component lists."""
    needed = {image for each in served if each for image in each.images()}
    if lacking := images_lacking(needed, images_listed(context.definition.document.data)):
        entry = f"images: [{', '.join(lacking)}]"  # a note is one line
        text = f"Its charts run images that the package lacks. To bundle them, add `{entry}`"
        context.fetcher.emit(Note(text=text, node=context.component.name))


def _live_on(origins: frozenset[str], patterns: Sequence[str]) -> Iterator[str]:
    """Those of the patterns that matter: any other host is reached as it is anyway."""
    for pattern in patterns:
        if pattern.startswith("oci://"):
            host, _, path = pattern.removeprefix("oci://").partition("/")
            pattern = f"https://{host}/v2/{path.partition(':')[0]}"
        own = "/".join(pattern.split("/")[:3])
        if "://" in own and any(covers(own, each) for each in origins):
            yield pattern


@contextmanager
def _collecting(need: Need, problems: list[Problem]) -> Iterator[None]:
    """Add a failure to `problems`, with the place in the code and the way to leave it live."""
    try:
        yield
    except Varies as error:
        problems.append(undecided_error(need, error.problems[0].summary))
    except Interrupted:
        raise
    except DunnageError as error:
        choice = f"\nIf only the deploy is to reach it, add to `downloads`:\n  - {live_entry(need)}"
        for each in error.problems:
            is_fetching = need.owner != "downloads" and "lock file" not in each.summary
            problems.append(
                replace(each, remedy=each.remedy + choice * is_fetching, location=need.location)
            )
