"""Runs blocks, inside the sandbox. Orders arrive on standard input, one JSON object a line."""

from __future__ import annotations

import ast
import atexit
import builtins
import contextlib
import gc
import importlib
import io
import json
import linecache
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import traceback
import types
import weakref
from typing import Any, NoReturn

from agent_magics.sandbox.worker import showing, spellings, values


def main() -> NoReturn:
    orders = open(os.dup(0), "rb")  # noqa: SIM115
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    module = types.ModuleType("__main__")
    own_pid, exit_code = os.getpid(), 1
    loaded: dict[str, str] = {}
    try:
        for number, line in enumerate(orders):
            order = json.loads(line)
            if not order["is_python"]:
                _become_shell(order["script"])
            if number == 0:
                _move_in(order, module)
            _load_shared(order["shared"], module, loaded)
            if order["checks_spellings"] and "pandas" in sys.modules:
                spellings.watch(sys.modules["pandas"])
            exit_code = _run(order, module)
            if not order["stateful"] or os.getpid() != own_pid:
                _finish_as_python_would(module)
                break
            os.write(1, f"{order['end_mark']}{exit_code:03}".encode())
    finally:
        os._exit(exit_code)


def _become_shell(script: str) -> NoReturn:
    shell = shutil.which("bash") or shutil.which("sh")
    if not shell:
        print("There is no shell here. Write Python instead.")
        os._exit(127)
    if os.name == "nt":  # on Windows, exec would leave the parent with nothing to wait for
        os._exit(importlib.import_module("subprocess").call([shell, script]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(shell, [shell, script])


def _no_input(prompt: object = "") -> NoReturn:
    raise EOFError("input() can't be used: nobody can type here. Put the value in the code instead.")


def _move_in(order: dict[str, Any], module: types.ModuleType) -> None:
    """Makes this fork look like a Python that was just started in the throwaway environment."""
    sys.modules["__main__"] = module
    sys.executable = order["python"]
    sys.path[:] = [os.getcwd(), *after_standard_library(order["search_path"])]
    tempfile.tempdir = None
    builtins.input = _no_input
    showing.install(order["shown"])
    _forget_servers_exit_functions()
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed()
    if "AGENT_MAGICS_SEMAPHORES" in os.environ:
        importlib.import_module("agent_magics_semaphores")


def after_standard_library(search_path: list[str]) -> list[str]:
    standard = [entry for entry in sys.path if entry.startswith(sys.base_prefix) and "-packages" not in entry]
    return list(dict.fromkeys([*standard, *search_path]))


def _load_shared(shared: dict[str, tuple[str, str]], module: types.ModuleType, loaded: dict[str, str]) -> None:
    """Loads the shared variables. A stateful process reloads only those that the user has changed since."""
    for name, (path, version) in shared.items():
        if loaded.get(name) != version:
            loaded[name] = version
            try:
                with open(path, "rb") as file:
                    setattr(module, name, pickle.load(file))
            except Exception as error:
                print(f"The shared variable {name} is not available: {error}")


def _run(order: dict[str, Any], module: types.ModuleType) -> int:
    script = module.__file__ = order["script"]
    sys.argv = [script]
    if os.path.dirname(script).startswith(os.getcwd() + os.sep):
        sys.path.insert(0, os.path.dirname(script))
    if order["stateful"]:
        importlib.invalidate_caches()
        linecache.clearcache()
    variables = vars(module)
    before = {
        name: (variables[name], values.fingerprint(variables[name])) for name in order["get"] if name in variables
    }
    try:
        _execute(script, variables)
        _show_results({name: variables[name] for name in order["results"] if name in variables})
        exit_code = 0
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            exit_code = (leaving.code or 0) & 255
        else:
            print(leaving.code, file=sys.stderr)
            exit_code = 1
    except BaseException as error:
        _print_traceback(error)
        exit_code = 1
    if figures := sys.modules.get("agent_magics_figures"):
        with contextlib.suppress(Exception):
            figures.show_left_overs() if exit_code == 0 else figures.Gcf.destroy_all()
    if order["get"] and exit_code == 0:
        wanted = {name: variables[name] for name in order["get"] if name in variables}
        untouched = _untouched(wanted, before) - set(order["assigned"])
        values.save({name: value for name, value in wanted.items() if name not in untouched}, order["values"])
    return exit_code


def _untouched(variables: dict[str, Any], before: dict[str, tuple[Any, int | None]]) -> set[str]:
    """The variables that the block didn't change. Returning them would undo an earlier block's or the person's work."""
    return {
        name
        for name, (value, fingerprint) in before.items()
        if name in variables and variables[name] is value and values.fingerprint(value) == fingerprint
    }


def _execute(script: str, variables: dict[str, Any]) -> None:
    with open(script, encoding="utf-8") as file:
        source = file.read()
    if "multiprocessing" in source or "ProcessPool" in source:
        _prepare_multiprocessing()
    tree = ast.parse(source, script)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, script, "exec", dont_inherit=True), variables)
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), script, "eval", dont_inherit=True), variables)
        called = getattr(getattr(last.value, "func", None), "attr", None)
        is_status = called in ("write", "system", "call", "check_call")
        if not (is_status or _is_noise(value) or source.rstrip().endswith(";")):
            showing.display(value)


def _show_results(results: dict[str, Any]) -> None:
    for name, value in results.items():
        if not _is_noise(value):
            print(name, "=", end="\n" if getattr(value, "shape", ()) else " ")
            showing.display(value)


def _is_noise(value: Any) -> bool:
    """Such as what plotting returns, some of it with addresses that would differ on every run."""
    sample = value[0] if isinstance(value, list | tuple) and value else value
    is_plot = type(sample).__module__.startswith(("matplotlib", "seaborn"))
    return value is None or is_plot or type(value).__name__ == "CompletedProcess"


def _prepare_multiprocessing() -> None:
    import multiprocessing.heap

    if "AGENT_MAGICS_SEMAPHORES" in os.environ:
        multiprocessing.heap.Arena._dir_candidates = []  # type: ignore[attr-defined]
    if sys.platform == "linux" and sys.version_info >= (3, 14):  # its default needs a unix socket
        multiprocessing.set_start_method("fork", force=True)


def _print_traceback(error: BaseException) -> None:
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if frame.filename not in (__file__, ast.__file__)]
    report.stack = traceback.StackSummary.from_list(frames)
    print("".join(report.format()), end="", file=sys.stderr)


def _forget_servers_exit_functions() -> None:
    """Clears the fork server's exit handlers, but keeps logging and `weakref.finalize` working for the block."""
    atexit._clear()
    if logging := sys.modules.get("logging"):
        atexit.register(logging.shutdown)
    weakref.finalize._registry.clear()  # type: ignore[attr-defined]
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]


def _finish_as_python_would(main: types.ModuleType) -> None:
    """Flushes and closes a block's files as Python's shutdown would. A real shutdown takes longer than most blocks."""
    with contextlib.suppress(Exception):
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
    _each_open_file("flush")  # in a reference cycle, a raw file could be closed before its buffer
    here = os.getcwd() + os.sep
    own = [
        one for one in list(sys.modules.values()) if str(getattr(one, "__dict__", {}).get("__file__")).startswith(here)
    ]
    for module in (main, *own):
        for name in reversed([name for name in vars(module) if not name.startswith("__")]):
            vars(module).pop(name, None)
    gc.collect()
    _each_open_file("close")
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _each_open_file(method: str) -> None:
    """Calls `method` on the block's open files, wrappers first. The server's objects are frozen, so gc skips them."""
    database = getattr(sys.modules.get("sqlite3"), "Connection", ())
    kinds = (
        (io.TextIOWrapper, io.BufferedIOBase, database) if method == "close" else (io.TextIOWrapper, io.BufferedWriter)
    )
    objects = gc.get_objects()
    fitting = {kind for kind in {*map(type, objects)} if issubclass(kind, kinds)}
    files = [one for one in objects if type(one) in fitting] if fitting else []
    standard = [part for one in (sys.stdout, sys.stderr) for part in (one, getattr(one, "buffer", None))]
    for file in sorted(files, key=lambda one: (not isinstance(one, io.TextIOWrapper), type(one).__module__ == "_io")):
        if not any(file is stream for stream in standard):
            with contextlib.suppress(Exception):
                getattr(file, method)()
