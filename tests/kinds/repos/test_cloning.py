import tarfile

import pytest

import dunnage
from dunnage.cluster.zarf.rewrites import parse_git_url
from dunnage.errors import DunnageError
from tests.bed.cli import package, write
from tests.kinds.repos.history import git, make_history, refs_of


def create(folder, *repos):
    definition = package({"name": "code", "repos": list(repos)})
    definition["metadata"]["uncompressed"] = True
    return dunnage.create(write(folder / "src", {"zarf.yaml": definition}), output=folder)


def test_each_kind_of_ref(tmp_path, monkeypatch):
    side = make_history(origin := tmp_path / "app")
    url = origin.as_uri()
    expected = {
        url: ["trunk", "release/1", "v1"],
        f"{url}@v1": ["zarf-ref-v1", "v1"],
        f"{url}@refs/tags/v1": ["zarf-ref-v1", "v1"],
        f"{url}@refs/heads/release/1": ["release/1"],
        f"{url}@{side}": [f"zarf-ref-{side}", "trunk", "v1"],
    }
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")

    archive = create(tmp_path, *expected)

    with tarfile.open(archive) as outer:
        outer.extract("components/code.tar", tmp_path)
    with tarfile.open(tmp_path / "components/code.tar") as inner:
        inner.extractall(tmp_path)
    for written, refs in expected.items():
        clone = tmp_path / "code/repos" / parse_git_url(written).folder
        assert set(refs_of(clone)) == set(refs)
        assert git(clone, "branch", "--show-current") == refs[0]
        assert git(clone, "remote", "get-url", "online-upstream") == url
        assert not (clone / ".git/hooks").exists()
        git(clone, "fsck", "--strict")
    assert str(tmp_path) not in (tmp_path / "src/dunnage.lock").read_text()
    first = archive.read_bytes()
    git(origin, "gc", "--aggressive")
    assert create(tmp_path, *expected).read_bytes() == first


def test_what_cannot_be_cloned(tmp_path, monkeypatch):
    make_history(tmp_path / "app")
    url = (tmp_path / "app").as_uri()
    git(tmp_path, "clone", "--depth=1", url, "shallow")
    git(tmp_path, "init", "empty")
    cases = {
        f"{url}@trunk": "refs/heads/BRANCH",
        f"{url}@{'1' * 40}": "no such commit",
        f"{url}-absent": "does not appear to be a git repository",
        f"{tmp_path.as_uri()}/shallow": "shallow clone",
        f"{tmp_path.as_uri()}/empty": "no branches",
    }

    with pytest.raises(DunnageError) as refused:
        create(tmp_path, *cases)

    for problem, (written, words) in zip(refused.value.problems, cases.items(), strict=True):
        assert words in str(problem)
        assert written in problem.location.text
    with pytest.raises(DunnageError, match="ssh://USER@HOST/PATH"):
        create(tmp_path, "git@git.example:team/app.git")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(DunnageError, match="needs git"):
        create(tmp_path, url)
