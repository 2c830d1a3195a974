"""dunnage as a user gets it: installed in a new environment, with no checkout in sight."""

import ast
import importlib.metadata
import shutil
import subprocess
import sys
import tomllib
import venv
from dataclasses import replace
from importlib.util import cache_from_source
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.bed.cli import CHECKOUT, EXAMPLES, Cli
from tests.bed.git import commit_all

pytestmark = pytest.mark.slow

LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "dunnage.lock")


def needed(requirements, extras=()):
    parsed = map(Requirement, requirements or ())
    return [
        each
        for each in parsed
        if not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras))
    ]


def lend(requirements, folder):
    """Link these distributions and what they need, and no others, from the test's environment."""
    for requirement in requirements:
        distribution = importlib.metadata.distribution(requirement.name)
        for file in distribution.files:
            link = folder / file
            if ".." not in file.parts and file.suffix != ".pyc" and not link.is_symlink():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file.locate())
                compiled = Path(cache_from_source(file.locate()))
                if file.suffix == ".py" and compiled.exists():
                    Path(cache_from_source(link)).parent.mkdir(exist_ok=True)
                    shutil.copy(compiled, cache_from_source(link))
        lend(needed(distribution.requires, requirement.extras), folder)


def wheel(source):
    command = [sys.executable, "-m", "build", "--no-isolation", source]  # through the sdist
    done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return next(source.glob("dist/*.whl"))


@pytest.fixture
def installed(tmp_path):
    """A new virtual environment, which holds dunnage and its declared dependencies alone.

    It is installed from a wheel. An install from a git URL goes to `from-git`, to be compared.
    """
    source = Path(shutil.copytree(CHECKOUT, tmp_path / "checkout", ignore=LEFT_OUT))
    project = tomllib.loads((source / "pyproject.toml").read_text())
    environment, builder = tmp_path / "venv", tmp_path / "builder"
    venv.create(environment, symlinks=True)
    lend(needed(project["project"]["dependencies"]), site_packages(environment))
    lend(needed(project["build-system"]["requires"]), builder)
    pip = (sys.executable, "-m", "pip", "--isolated", "--python", environment / "bin" / "python")
    flags = ("--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check")
    install = Cli(tmp_path, {"PYTHONPATH": builder}, command=(*pip, "install", *flags))
    install("--no-deps", "--no-compile", "--target=from-git", f"git+{commit_all(source)}")
    install(wheel(source))
    shutil.rmtree(source)
    shutil.rmtree(builder)
    return environment


def site_packages(environment):
    return next(environment.glob("lib/python*/site-packages"))


def installed_files(site):
    """The package, its requirements and its commands."""
    (about,) = site.glob("dunnage-*.dist-info")
    paths = [about / "METADATA", about / "entry_points.txt", *(site / "dunnage").rglob("*")]
    files = (each for each in paths if each.is_file() and each.suffix != ".pyc")
    return {each.relative_to(site): each.read_bytes() for each in files}


def imported_by(package):
    """Top-level names, from every import statement: heavy libraries are imported late."""
    names = set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}


def undeclared_imports(site):
    (dunnage,) = importlib.metadata.distributions(name="dunnage", path=[str(site)])
    declared = {canonicalize_name(each.name) for each in needed(dunnage.requires)}
    provided = {
        file.parts[0].removesuffix(".py")
        for name in declared
        for file in importlib.metadata.files(name)
    }
    # zstd is in `backports` before Python 3.14, and in `compression` from then on.
    other_python = "backports" if sys.version_info >= (3, 14) else "compression"
    standard = {*sys.stdlib_module_names, other_python}
    return imported_by(site / "dunnage") - provided - standard - {"dunnage"}


@pytest.fixture
def cli(cli, installed):
    """So that `ship` creates with the installed command too."""
    return replace(cli.with_env(PYTHONPATH=None), command=(installed / "bin" / "dunnage",))


def test_it_runs_the_quickstart(installed, cli, ship, offline, tmp_path):
    site = site_packages(installed)
    offline = replace(offline.with_env(PYTHONPATH=None), command=cli.command)
    python = replace(offline, command=(installed / "bin" / "python", "-c"))
    assert Path(python("import dunnage; print(*dunnage.__path__)").out.strip()) == site / "dunnage"
    assert str(installed) in cli.command[0].read_text().partition("import")[0]
    assert (site / "dunnage" / "py.typed").exists()
    assert undeclared_imports(site) == set()
    assert installed_files(tmp_path / "from-git") == installed_files(site)

    archive = ship(shutil.copytree(EXAMPLES / "quickstart", tmp_path / "src", ignore=LEFT_OUT))

    assert offline.json("plan", archive)["total"] == {"create": 3, "deferred": 1}
    assert "Deployed quickstart: 5 created." in offline("deploy", archive, "--confirm").out
    assert "identity" in offline("status", "quickstart").out
    assert offline.json("output", "quickstart", "site")["url"].endswith(".example.test")
    assert offline.json("remove", "quickstart", "--confirm")["total"] == {"delete": 5}
