"""`apply` makes exactly the changes in the diff, or none."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import event, given, settings
from hypothesis import strategies as st

from agent_magics import UsageError
from agent_magics.core.changes import LINK, PLAIN, Content, Splice, net
from agent_magics.sandbox.repo.applying import apply
from agent_magics.sandbox.repo.copy import Copy
from agent_magics.sandbox.repo.diffs import change_between
from agent_magics.sandbox.repo.snapshot import Snapshot
from tests.support.projects import contents, write

UNTOUCHABLE = {".env": "K=1", "x.log": "log", "build/out": "out", ".git/config": "[core]", "d/y.log": "log"}
START = {".gitignore": "*.log\nbuild/\n", "a": "1\n2\n3\n", "b": b"\0\1", "d/c": "x\r\ny", "d/e/f": "", **UNTOUCHABLE}
NAMES = st.sampled_from([*START, "new", "d", "d/e", "a/inner", "é g", "new.log", ".git/hooks/pre-commit", "link/z"])
DATA = st.sampled_from([b"", b"1\n2\n3\n4\n", b"1\nx\n3", b"x\r\nz\r\n", b"\0\2", b"caf\xe9\n", "a\n".encode("utf-16")])
TARGETS = st.sampled_from(["a", "d", ".", "..", "../outside", "/etc", ".env", "link/..", "nowhere"])
EDITS = st.one_of(
    st.tuples(st.just("write"), NAMES, DATA),
    st.tuples(st.just("rename"), NAMES, NAMES),
    st.tuples(st.just("link"), NAMES | st.just("link"), TARGETS),
    st.tuples(st.just("delete"), NAMES, st.none()),
    st.tuples(st.just("chmod"), NAMES, st.sampled_from([0o755, 0o644])),
)


def edit(folder, kind, name, value):
    """As a command would, in that folder only."""
    path = folder / name
    if any(
        os.path.realpath(one.parent) != str(one.parent) for one in (path, folder / (value if kind == "rename" else "a"))
    ):
        return
    with contextlib.suppress(OSError):
        if kind == "rename":
            path.rename(folder / value)
        elif kind == "chmod":
            path.is_symlink() or path.is_dir() or path.chmod(value)
        else:
            is_folder = path.is_dir() and not path.is_symlink()
            shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(value) if kind == "write" else kind == "link" and path.symlink_to(value)


def changes_by(copy, commands):
    found = []
    for edits in commands:
        before = copy.stamps()
        for one in edits:
            edit(copy.work_dir.path, *one)
        found += copy.collect_since(before | {name: "outdated" for _, name, _ in edits if name in copy.files})[0]
    return net(found)


@settings(max_examples=300)
@given(st.lists(st.lists(EDITS, max_size=3), min_size=1, max_size=3), st.lists(EDITS, max_size=2))
def test_random_work_is_applied_exactly_or_not_at_all(commands, meanwhile):
    with tempfile.TemporaryDirectory() as temporary:
        folder = write(START | {"../outside/private": "mine"}, Path(temporary, "project"))
        snapshot = Snapshot(folder)
        changes = changes_by(copy := Copy(snapshot, []), commands)
        in_copy, again = contents(copy.work_dir.path), Copy(snapshot, changes)
        assert again.files == copy.files
        for one in (copy, again):
            one.executor.remove_files()
        for one in meanwhile:
            edit(folder, *one)
        before, named = contents(temporary), {f"project/{change.path}": change.path for change in changes}
        try:
            apply(folder, changes)
        except UsageError as refusal:
            event("refused")
            assert contents(temporary) == before
            assert meanwhile or "in the way" in str(refusal) or "link" in str(refusal)
            return
        wanted = {name: one for name, one in before.items() if name not in named}
        assert contents(temporary) == wanted | {name: in_copy[own] for name, own in named.items() if own in in_copy}
        assert not [name for name in named.values() if name in UNTOUCHABLE or name.endswith(".log") or ".git/" in name]
        new_links = [folder / change.path for change in changes if change.after.startswith(LINK)]
        assert all(Path(os.path.realpath(link)).is_relative_to(folder) for link in new_links)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["a", "d/c", "new", "d/e/f"]), st.none() | st.text("ab\n\r", max_size=8))))
def test_git_makes_the_same_changes_from_the_diff(edits):
    with tempfile.TemporaryDirectory() as temporary:
        ours, gits = (write(START, Path(temporary, name)) for name in ("ours", "gits"))
        commands = [
            [("delete", name, None) if text is None else ("write", name, text.encode())] for name, text in edits
        ]
        changes = changes_by(Copy(Snapshot(ours), []), commands)
        apply(ours, changes)
        diff = "".join(change.diff for change in changes).encode()
        subprocess.run(["git", "apply", "--allow-empty", "--whitespace=nowarn"], input=diff, cwd=gits, check=True)
        assert contents(ours) == contents(gits)


def new_file(name, data=b"new\n", mode=PLAIN):
    return change_between(name, None, Content(mode, data))


@pytest.mark.parametrize("name", ["../out", "/tmp/out", ".git/hooks/x", ".GIT/x", "a/../.env", ".env", "x.log", "./a"])
def test_a_crafted_change_writes_nothing_that_is_left_out(name):
    before = contents(folder := write(START))
    with pytest.raises(UsageError, match="Nothing was applied"):
        apply(folder, [new_file("fine"), new_file(name)])
    assert contents(folder) == before


def test_a_change_that_is_not_what_its_diff_shows_is_refused():
    evil = replace(new_file("new", b"evil\n"), diff=new_file("new", b"kind\n").diff)
    with pytest.raises(UsageError, match="not what its diff shows"):
        apply(write(START), [evil])


def test_bytes_that_do_not_give_the_stated_file_are_refused():
    with pytest.raises(UsageError, match="not what its diff shows"):
        apply(write(START), [replace(new_file("new", b"\0kind"), splices=(Splice(0, 0, b"\0evil"),))])


def test_nothing_is_written_through_a_link_of_the_users():
    folder = write(START | {"../outside/private": ""})
    os.symlink("../outside", folder / "door")
    with pytest.raises(UsageError, match="in the way"):
        apply(folder, [new_file("door/new")])
    assert os.listdir("outside") == ["private"]


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupt_at_any_step_leaves_the_folder_as_it_was(monkeypatch, failing):
    before, rename, steps = contents(folder := write(START)), Path.rename, iter(range(99))
    edits = [("write", "a", b"x"), ("delete", "d/e/f", None), ("write", "n/ew", b"")]
    changes = changes_by(Copy(Snapshot(folder), []), [edits])

    def interrupted(source, target):
        rename(source, target)
        if next(steps) == failing:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        apply(folder, changes)
    assert contents(folder) == before
    assert sorted(os.listdir(folder)) == sorted({name.partition("/")[0] for name in START})


def test_a_file_keeps_its_own_permissions():
    (folder := write(START)).joinpath("a").chmod(0o600)
    apply(folder, changes_by(Copy(Snapshot(folder), []), [[("write", "a", b"x")]]))
    assert contents(folder)["a"] == (b"x", 0o600)
