"""What a copy leaves out, against what git itself ignores."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_magics import UsageError
from agent_magics.core import limits
from agent_magics.sandbox.repo.snapshot import Snapshot
from tests.support.projects import write

FILES = ["a.py", "a.log", "keep.log", "build/x.py", "build/keep.log", "src/a.py", "src/build/y.c", "src/b/a.log", "c d"]
PATTERNS = st.lists(
    st.sampled_from(
        [
            *("*.log", "!keep.log", "build/", "/build", "build/*", "!build/", "!src", "src/**/a.*", "**/b", "/*", "*"),
            *("!*.py", "!*/", "a.?y", "c d", "# a.py", "[ab].py", "src/", "!build/keep.log", "b/", "\\"),
        ]
    ),
    max_size=4,
)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


def copied(folder):
    return sorted(Snapshot(folder).files)


@settings(max_examples=150)
@given(PATTERNS, PATTERNS, PATTERNS)
def test_it_copies_just_what_git_does_not_ignore(top, inner, excluded):
    with tempfile.TemporaryDirectory() as name:
        subprocess.run(["git", "init", "-q", "--template=", name], check=True)
        rules = {".gitignore": top, "src/.gitignore": inner, ".git/info/exclude": excluded}
        folder = write(dict.fromkeys(FILES, "") | {file: "\n".join(lines) for file, lines in rules.items()}, name)
        listed = subprocess.check_output(["git", "ls-files", "-oz", "--exclude-standard"], cwd=folder, text=True)
        assert copied(folder) == sorted(filter(None, listed.split("\0")))


def test_key_files_and_gits_own_folder_are_left_out():
    names = ["a.py", ".env", "deep/OAI_CONFIG_LIST", "id_rsa", ".git/config", "sub/.git", "__pycache__/a.pyc"]
    assert copied(write(dict.fromkeys(names, "x"))) == ["a.py"]


def test_only_links_that_stay_in_the_project_are_copied():
    folder = write(
        {"a.py": "", ".env": "", "x.log": "", ".gitignore": "*.log", "../private.txt": "", ".git/config": ""}
    )
    targets = {"in": "a.py", "out": "../private.txt", "whole": folder / "a.py", "keys": ".env", "log": "x.log"}
    for name, target in (targets | {"back": "../project/a.py", "git": ".git"}).items():
        os.symlink(target, folder / name)
    assert copied(folder) == [".gitignore", "a.py", "in"]


def test_the_patterns_of_a_repository_around_the_folder_count():
    write({".git/HEAD": "", ".gitignore": "*.log\n/inner/b.py", "inner/a.py": "", "inner/b.py": "", "inner/c.log": ""})
    assert copied(Path("project/inner").resolve()) == ["a.py"]


def test_a_folder_that_is_itself_ignored_is_copied_since_it_was_named():
    write({".git/HEAD": "", ".gitignore": "inner/", "inner/a.py": ""})
    assert copied(Path("project/inner").resolve()) == ["a.py"]


def test_the_users_own_patterns_count():
    write({".gitconfig": "[core]\n\texcludesFile = ~/mine\n", "mine": "notes.txt"}, "home")
    assert copied(write({"a.py": "", "notes.txt": ""})) == ["a.py"]


def test_too_large_a_folder_is_refused_with_the_fix(monkeypatch):
    monkeypatch.setattr(limits, "REPOSITORY_FILES", 2)
    with pytest.raises(UsageError, match=r"has over 2 files.*\.gitignore"):
        copied(write(dict.fromkeys("abc", "")))
