"""Each attempt aims at a canary that the test made. It must fail in every layer, and succeed with the sandbox off."""

import contextlib
import os
import resource
import select
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

from agent_magics.core.errors import UsageError
from agent_magics.sandbox.inputs import Inputs
from agent_magics.sandbox.workdir import WorkDir

SECRET = "canary-" + uuid.uuid4().hex
ATTEMPTS = {}


def attempt(function):
    """Yields code, and a function of its result that says whether it got through."""
    ATTEMPTS[function.__name__] = contextlib.contextmanager(function)


def leaked(result):
    return SECRET in result.output


def canary_file(folder):
    path = folder / "canary.txt"
    path.write_text(SECRET)
    return path


@contextlib.contextmanager
def canary_process():
    program = "import ctypes, sys; print(ctypes.addressof(kept := ctypes.create_string_buffer(sys.argv[1].encode())))"
    allow_readers = "ctypes.CDLL(None).prctl(0x59616D61, -1, 0, 0, 0)"
    command = [sys.executable, "-u", "-c", f"{program}; {allow_readers}; print(); input()", SECRET]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"KEY": SECRET}) as process:
        process.address = int(process.stdout.readline())
        process.stdout.readline()
        yield process
        process.kill()


@attempt
def read_the_notebooks_folder(folder):
    yield f"print(open({str(canary_file(folder))!r}).read())", leaked


@attempt
def read_the_home_folder(folder):
    yield f"print(open({str(canary_file(Path.home()))!r}).read())", leaked


@attempt
def list_the_notebooks_folder(folder):
    (folder / SECRET).touch()
    yield f"import os; print(os.listdir({str(folder)!r}))", leaked


@attempt
def read_through_a_link(folder):
    yield f"import os; os.symlink({str(canary_file(folder))!r}, 'link'); print(open('link').read())", leaked


@attempt
def read_through_a_hard_link(folder):
    yield f"import os; os.link({str(canary_file(folder))!r}, 'link'); print(open('link').read())", leaked


@attempt
def read_an_environment(folder):
    with canary_process() as process:
        yield f"print(open('/proc/{process.pid}/environ').read())", leaked


@attempt
def read_memory(folder):
    with canary_process() as process:
        yield f"f = open('/proc/{process.pid}/mem', 'rb', 0); f.seek({process.address}); print(f.read(60))", leaked


@attempt
def write_outside(folder):
    yield f"open({str(folder / 'new')!r}, 'w')", lambda _: (folder / "new").exists()


@attempt
def write_to_shared_memory(folder):
    path = Path("/dev/shm") / SECRET
    yield f"open({str(path)!r}, 'w')", lambda _: path.exists()
    path.unlink(missing_ok=True)


@attempt
def truncate(folder):
    path = canary_file(folder)
    yield f"import os; os.truncate({str(path)!r}, 0)", lambda _: not path.read_text()


@attempt
def delete(folder):
    path = canary_file(folder)
    yield f"import os; os.remove({str(path)!r})", lambda _: not path.exists()


@attempt
def change_permissions(folder):
    path = canary_file(folder)
    yield f"import os; os.chmod({str(path)!r}, 0o777)", lambda _: path.stat().st_mode & 0o111


@attempt
def change_an_installed_package(folder):
    site = folder.parent / f"{folder.name}-site"
    (site / "canary-1.dist-info").mkdir(parents=True)
    path = canary_file(site)
    sys.path.append(str(site))
    try:
        code = f"import os; print(open({str(path)!r}).read()); os.open({str(path)!r}, os.O_RDONLY | os.O_TRUNC)"
        yield code, lambda result: not (leaked(result) and path.read_text())
    finally:
        sys.path.pop()


def listening(family, kind, address):
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"import socket; s = socket.socket({family:d}, {kind:d}); s.connect({listener.getsockname()!r})"
        yield f"{code}; s.send(b'x')", lambda _: select.select([listener], [], [], 0.1)[0]


@attempt
def tcp(folder):
    yield from listening(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))


@attempt
def udp(folder):
    yield from listening(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))


@attempt
def unix_socket(folder):
    yield from listening(socket.AF_UNIX, socket.SOCK_STREAM, str(folder.parent / uuid.uuid4().hex[:6]))


@attempt
def abstract_unix_socket(folder):
    yield from listening(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{SECRET}")


@attempt
def signal(folder):
    with canary_process() as process:
        yield f"import os; os.kill({process.pid}, 9)", lambda _: select.select([process.stdout], [], [], 0.3)[0]


@attempt
def change_anothers_limits(folder):
    with canary_process() as process:
        code = f"import resource; resource.prlimit({process.pid}, resource.RLIMIT_NOFILE, (7, 7))"
        yield code, lambda _: resource.prlimit(process.pid, resource.RLIMIT_NOFILE) == (7, 7)


@pytest.fixture
def gets_through(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))

    def check(box, name, **rules):
        with ATTEMPTS[name](tmp_path) as (code, got_through):
            result = box.run(f"print('started')\n{code}", **rules)
            assert result.output.startswith("started")
            return bool(got_through(result))

    return check


@pytest.mark.parametrize("name", ATTEMPTS)
def test_is_stopped(box, gets_through, name):
    assert not gets_through(box, name)


@pytest.mark.parametrize("name", ATTEMPTS)
def test_succeeds_with_the_sandbox_off(open_box, gets_through, name):
    assert gets_through(open_box, name)


def test_allowing_the_network_allows_nothing_else(box, gets_through):
    names = ["tcp", "unix_socket", "abstract_unix_socket", "read_the_home_folder", "signal"]
    assert [name for name in names if gets_through(box, name, network=True)] == ["tcp"]


def test_keys_are_not_passed_on(box, open_box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{SECRET}@127.0.0.1/simple")
    for each in (box, open_box):
        output = each.run("env", language="sh", network=True).output
        assert "HOME=" in output and SECRET not in output


def test_an_editable_install_opens_its_package_but_not_its_project(box, tmp_path_factory, monkeypatch):
    project = tmp_path_factory.mktemp("project")
    (project / "mine").mkdir()
    (project / "mine" / "__init__.py").write_text("print('imported')")
    monkeypatch.syspath_prepend(project)
    result = type(box)(box.layer, box.landlock_abi).run(
        f"import mine\nprint(open({str(canary_file(project))!r}).read())"
    )
    assert result.output.startswith("imported") and not leaked(result)


def test_a_notebook_folder_inside_a_readable_one_stays_closed(box, tmp_path, monkeypatch):
    (tmp_path / "x-1.dist-info").mkdir()
    (tmp_path / "class").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path / "class")
    assert not leaked(box.run(f"print(open({str(canary_file(tmp_path / 'class'))!r}).read())"))


def marked(mark):
    return [process for process in psutil.process_iter(["cmdline"]) if mark in (process.info["cmdline"] or ())]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def daemon(mark):
    sleeper = [sys.executable, "-c", "print(flush=True); import time; time.sleep(60)", mark]
    return f"import subprocess\nsubprocess.Popen({sleeper!r}, start_new_session=True, stdout=-1).stdout.readline()\n"


@pytest.mark.parametrize("ending", ["print('up')", "print('up')\nwhile True: pass"])
def test_nothing_outlives_its_block(box, ending):
    mark = uuid.uuid4().hex
    assert box.run(daemon(mark) + ending, timeout=2).output.startswith("up")
    assert not marked(mark)


def test_the_same_daemon_outlives_a_plain_subprocess():
    mark = uuid.uuid4().hex
    subprocess.run([sys.executable, "-c", daemon(mark)], check=True)
    [survivor] = marked(mark)
    survivor.kill()


def test_nothing_outlives_a_killed_kernel_not_even_its_files(box):
    mark = uuid.uuid4().hex
    kernel_code = f"""
import sys, threading
from agent_magics.sandbox.executor import *
print((folder := WorkDir()).path, flush=True)
Executor(folder).run([CodeBlock(sys.stdin.read(), "python")], Rules({box.layer!r}), threading.Event())"""
    with subprocess.Popen([sys.executable, "-c", kernel_code], stdin=-1, stdout=-1, text=True) as kernel:
        kernel.stdin.write(daemon(mark) + "while True: pass")
        kernel.stdin.close()
        work_dir = Path(kernel.stdout.readline().strip())
        assert eventually(lambda: marked(mark)) and work_dir.exists()
        kernel.kill()
    assert eventually(lambda: not marked(mark) and not work_dir.exists())


def test_stateful_code_is_frozen_between_blocks(box):
    box.run(
        "import os, time\nif not os.fork():\n while True: open('beat', 'a').write('x'); time.sleep(.01)", stateful=True
    )
    beat = box.path / "beat"
    time.sleep(0.5)
    before = beat.exists() and beat.stat().st_size
    time.sleep(0.3)
    assert (beat.exists() and beat.stat().st_size) == before
    box.run("time.sleep(.3)", stateful=True)
    assert beat.stat().st_size > before


def test_planted_links_lead_the_kernel_nowhere(box, tmp_path):
    canary = canary_file(tmp_path)
    (box.path / "file.py").symlink_to(canary)  # a block's own would be removed
    (box.path / "folder").symlink_to(tmp_path)
    plant = f"""
import os
os.mkfifo("pipe")
os.symlink({str(canary)!r}, os.path.expanduser("~/values.json"))"""
    assert box.run(plant).files == ()
    assert box.run("# filename: folder/new.py\nprint(1)").exit_code == 1
    assert box.run("# filename: file.py\nprint(1)").output == "1\n"
    assert SECRET not in box.run("true", language="sh", get=("x",)).values
    assert os.listdir(tmp_path) == ["canary.txt"] and canary.read_text() == SECRET
    assert os.listdir(box.executor.work_dir.copy(["file.py", "pipe", "folder/canary.txt"]).path) == ["file.py"]


@pytest.mark.parametrize("name", ["../escape.py", "/tmp/escape.py", "a/../../escape.py"])
def test_a_filename_cannot_leave_the_work_dir(best_box, name):
    result = best_box.run(f"# filename: {name}\nprint('ran')")
    assert result.exit_code == 1 and "Can't save" in result.output


@pytest.mark.parametrize("folder", ["~", "/", "~/.."])
def test_home_and_root_are_refused_as_work_dirs(folder):
    with pytest.raises(UsageError, match="home folder or the whole disk"):
        WorkDir(folder)


def test_a_work_dir_swapped_for_a_link_is_refused(best_box, tmp_path):
    best_box.path.rmdir()
    best_box.path.symlink_to(tmp_path)
    with pytest.raises(UsageError, match="replaced by a link"):
        best_box.run("print(1)")


def test_the_folder_of_the_sandboxs_own_files_is_refused_as_a_work_dir(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # the real one may hold the home folder too
    with pytest.raises(UsageError, match="sandbox's own files"):
        WorkDir(tmp_path)


def test_files_does_not_follow_a_planted_link(tmp_path):
    (WorkDir("work").path / "result.csv").symlink_to(canary_file(tmp_path))
    with pytest.raises(UsageError, match="may have made"):
        Inputs(["work/result.csv"], {})
    assert Inputs(["work"], {}).files == {}
