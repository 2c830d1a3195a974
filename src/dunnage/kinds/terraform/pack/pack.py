"""Packing a root module with its modules, files, providers and engine."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from dunnage.archive.manifest import Packed
from dunnage.disk import real
from dunnage.errors import Location, Problem, raise_errors
from dunnage.events import Note, Warned
from dunnage.hcl.module import ModuleOrigin
from dunnage.hcl.module_address import redact, root_address
from dunnage.hcl.zarf_tokens import find_tokens
from dunnage.kinds.terraform.downloads import PackedDownloads
from dunnage.kinds.terraform.pack import stage
from dunnage.kinds.terraform.pack.downloads.bundle import DownloadBundler, offer_images
from dunnage.kinds.terraform.pack.downloads.survey import survey_root
from dunnage.kinds.terraform.pack.ephemeral import find_ephemeral
from dunnage.kinds.terraform.pack.fetch import Engines, download_calls, origin_of
from dunnage.kinds.terraform.pack.generated import GeneratedFiles
from dunnage.kinds.terraform.pack.interface import backend_of, variables_of
from dunnage.kinds.terraform.pack.lint import (
    backend_problems,
    disk_error,
    read_local_root,
    root_problems,
    settings_problems,
    states_of,
)
from dunnage.kinds.terraform.pack.logins import remove_logins
from dunnage.kinds.terraform.pack.module_download import Downloads, ModuleRequest
from dunnage.kinds.terraform.pack.module_graph import MODULES, Download
from dunnage.kinds.terraform.pack.omissions import Omissions
from dunnage.kinds.terraform.pack.providers import Needs, bundle_providers, engine_warnings
from dunnage.kinds.terraform.pack.referenced_files import FileReferences
from dunnage.kinds.terraform.pack.root import PROVIDER_LOCK, Extras, SourceRoot
from dunnage.kinds.terraform.pack.stand_ins import staged_module
from dunnage.kinds.terraform.pack.tree import FileTree
from dunnage.kinds.terraform.pack.validate import validate_module
from dunnage.kinds.terraform.packed import TREE, PackedRoot
from dunnage.kinds.terraform.settings import TerraformSettings
from dunnage.kinds.terraform.var_file_choices import VarFileChoice, has_reference
from dunnage.protocol.pack import PackContext


def pack_root(settings: TerraformSettings, context: PackContext) -> Packed:
    try:
        return _RootPacker(settings, context).run()
    except OSError as error:
        raise disk_error(error, context) from error


def find_root_images(
    settings: TerraformSettings, context: PackContext, kube_version: str | None
) -> set[str]:
    return _RootPacker(settings, context).images(kube_version)


class _RootPacker:
    def __init__(self, settings: TerraformSettings, context: PackContext) -> None:
        self._settings, self._context = settings, context
        self._engines = Engines(settings.engine, "terraform", context)
        self._downloads = Downloads(context, self._engines)
        self._downloaded: dict[str, tuple[Download, ModuleOrigin]] = {}

    def run(self) -> Packed:
        settings, context = self._settings, self._context
        raise_errors(settings_problems(settings, context))
        raise_errors(GeneratedFiles(settings, context).problems)
        root = self._read_root()
        problems = root_problems(root, settings, context)
        raise_errors(problems)
        # `lint` has warned about all that it could see.
        local = not root.origin.package
        code, survey = survey_root(root, settings, context)
        linted: set[Problem] = set()
        if local:
            linted = {*problems, *FileReferences(root.folder, root.graph.nodes).warnings}
            linted.update(survey.decide(code).warnings)
        self._downloaded |= download_calls(root.graph, self._downloads)
        modules = [node.module for node in root.graph.nodes]
        needs = Needs(modules, root.engine)
        raise_errors(needs.problems)
        engines = self._engines.carried()
        raise_errors(backend_problems(root, settings, context, engines[0].version))
        problems += engine_warnings(modules, engines[0])
        providers = bundle_providers(needs, root.locked, root.engine, context)

        mentions = FileReferences(root.folder, root.graph.nodes)
        tree = stage.choose_files(root, mentions, settings)
        problems += [*mentions.warnings, *stage.unpacked_warnings(root, mentions, tree)]
        problems += stage.file_problems(root, mentions, tree, context)
        bundler = DownloadBundler(*survey_root(root, settings, context), context)
        problems += bundler.decision.problems
        self._report(problem for problem in (*problems, *tree.problems) if problem not in linted)
        served = bundler.bundle()
        offer_images([served], context)
        self._note_outsiders(root, tree)
        if text := Omissions(root.origin.exclusions, tree.git_ignored).note():
            context.fetcher.emit(Note(text=text, node=context.component.name))
        context.note_local_states(states_of(root, settings) if local else ())
        inner = root.folder.relative_to(tree.top).as_posix()
        tree.write(context.folder / TREE)
        staged_root = context.folder / TREE / inner
        self._write_downloads(staged_root)
        stage.place_in_downloads(root, settings, staged_root)
        stage.write_module_list(root.graph.nodes, staged_root)
        remove_logins(context.folder / TREE, root.graph.nodes, [settings.source], context)
        (staged_root / PROVIDER_LOCK).unlink(missing_ok=True)
        if providers.lock_file:
            (staged_root / PROVIDER_LOCK).write_text(providers.lock_file, encoding="utf-8")
        described, carried = self._describe(root, inner, served), (*engines, *providers.carried)
        module = staged_module(context.folder / TREE, described, settings, context)
        validate_module(module, carried, self._engines, context)
        blobs = served.blobs() if served else ()
        return Packed(data=described.model_dump(mode="json"), carried=carried, blobs=blobs)

    def images(self, kube_version: str | None) -> set[str]:
        root = self._read_root()
        raise_errors(root.graph.problems)
        download_calls(root.graph, self._downloads)
        code, survey = survey_root(root, self._settings, self._context)
        return DownloadBundler(code, survey, self._context).images(kube_version)

    def _read_root(self) -> SourceRoot:
        settings, context = self._settings, self._context
        own = (context.folder, context.scratch, context.fetcher.cache, context.fetcher.scratch)
        address = root_address(settings.source, settings.version, real(context.definition.folder))
        if address is None:
            return read_local_root(settings, context, own)
        wanted = ModuleRequest(
            "", address, settings.version or "", context.locate("terraform", "source")
        )
        (download,) = self._downloads.fetch([wanted])
        origin = origin_of(download, settings.source)
        self._downloaded[""] = download, origin
        root = SourceRoot(
            origin.base, origin, Extras(settings, context, None, own), settings, context
        )
        if root.origin.stand_ins:
            self._downloads.forget("")
        return root

    def _write_downloads(self, staged_root: Path) -> None:
        for key, (download, origin) in self._downloaded.items():
            tree = FileTree(origin)
            tree.take(download.package, ".", Location(origin.prefix))
            if key:
                self._report(tree.problems)
            # A downloaded root is in place already, and its pin is of what it was before that.
            target = staged_root / MODULES / key if key else self._context.scratch / "pristine"
            self._downloads.pin(key, download, tree.write(target))

    def _report(self, problems: Iterable[Problem]) -> None:
        found = list(dict.fromkeys(problems))
        raise_errors(found)
        for problem in found:
            self._context.fetcher.emit(Warned(problem=problem))

    def _note_outsiders(self, root: SourceRoot, tree: FileTree) -> None:
        taken = {} if root.origin.package else dict(tree.taken)
        listed = [each for _, each in root.extras.placed]
        if root.origin.package:
            listed += root.extras.includes
            listed += [each for each, _ in root.var_files if each.base != root.folder]
        taken |= {each.path: each.location for each in listed}
        for path, location in sorted(taken.items()):
            if not path.is_relative_to(root.folder) and taken.keys().isdisjoint(path.parents):
                name = root.extras.origin.show(path) + ("/" if path.is_dir() else "")
                text = f"Packing {name} from outside the root module, for {location}"
                self._context.fetcher.emit(Note(text=text, node=self._context.component.name))

    def _describe(self, root: SourceRoot, inner: str, served: PackedDownloads | None) -> PackedRoot:
        var_files = [stage.var_file_name(root, index) for index in range(len(root.var_files))]
        files = {
            f"{n.folder}/{file.name}": file for n in root.graph.nodes for file in n.module.files
        }
        files |= {file.name: file for file in root.automatic}
        files |= {name: file for name, (_, file) in zip(var_files, root.var_files, strict=True)}
        templated: set[str] = set()
        tokens: dict[str, Location] = {}
        for name, file in files.items():
            if file in root.origin.generated.values():
                continue
            for token, line in find_tokens(file.text, json=file.is_json):
                templated.add(posixpath.normpath(f"{inner}/{name}"))
                tokens.setdefault(token, Location(file.shown, line))
        entries = self._settings.var_files
        choices = [
            {
                name: VarFileChoice(
                    path=var_files[n], assigned=tuple(root.var_files[n][1].body.attributes)
                )
                for name, n in files_of_entry.items()
            }
            for files_of_entry in root.var_file_entries
        ]
        fixed = (each for e, each in zip(entries, choices, strict=True) if not has_reference(e))
        shown = os.path.relpath(root.folder, root.origin.base)
        return PackedRoot(
            root=inner,
            drops_hashes=True,
            served=served,
            origin=root.origin.prefix + ("" if shown == "." else f"{shown}/"),
            variables=variables_of(root.module),
            ephemeral=find_ephemeral(
                [file.body for file in (*root.module.files, *root.origin.generated.values())]
            ),
            outputs=tuple(sorted(root.module.declared("output"))),
            assigned=tuple(sorted(root.assigned)),
            var_files=tuple(file.path for each in fixed for file in each.values()),
            var_file_choices=tuple(choices) if any(map(has_reference, entries)) else (),
            backend=backend_of(root.module),
            templated=tuple(sorted(templated)),
            tokens=dict(sorted(tokens.items())),
            modules={
                node.folder: redact(node.call.source)
                for node in root.graph.nodes
                if node.call and node.key in self._downloaded
            },
        )
