"""How a server on this computer is started."""

from __future__ import annotations

import glob
import itertools
import json
import os
import sys
import sysconfig

import mcp
import psutil
from mcp.client.stdio import get_default_environment

from agent_magics.tools.mcp import keeper
from agent_magics.tools.mcp.entry import Server, ServerTrouble

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".r", ".jar")
_FOR_PYTHON = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


def parameters(server: Server) -> mcp.StdioServerParameters:
    env = get_default_environment() | dict(server.env)
    command = [_program(server), *server.command[1:]]
    if os.name == "nt":  # the mcp package puts it in a job, which Windows ends with the kernel
        emptied = {name: value or "" for name, value in env.items()}
        return mcp.StdioServerParameters(command=command[0], args=command[1:], env=emptied, cwd=server.folder)
    orders = {
        "command": command,
        "env": {name: value for name, value in env.items() if value is not None},
        "kernel": os.getpid(),
        "psutil": os.path.dirname(psutil.__path__[0]),
    }
    own = {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ} | {keeper.ORDERS: json.dumps(orders)}
    arguments = ["-I", "-S", keeper.__file__]
    return mcp.StdioServerParameters(command=sys.executable, args=arguments, env=own, cwd=server.folder)


def scripts_version(server: Server) -> list[tuple[int, int]]:
    """The mtime and size of each script that the command names, and of a local module after -m, to detect edits."""
    names = [word for word in server.command if word.lower().endswith(_SCRIPTS)]
    for module in (word.split(".")[0] for before, word in itertools.pairwise(server.command) if before == "-m"):
        if module.isidentifier():
            names += [f"{module}.py", *sorted(glob.glob(f"{module}/**/*.py", root_dir=server.folder, recursive=True))]
    paths = [os.path.join(server.folder, name) for name in names]
    return [(status.st_mtime_ns, status.st_size) for status in map(os.stat, filter(os.path.isfile, paths))]


def _program(server: Server) -> str:
    """Finds the server's program, first beside the kernel's Python, where `%pip install` puts it, and then on PATH.

    `shutil.which` won't do, since on Windows it prefers a file that lies in the current folder.
    """
    command = server.command[0]
    if not os.path.isdir(server.folder):
        raise ServerTrouble(f"can't start, because its folder {server.folder} isn't there", 'Correct its "cwd".')
    usual = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable), os.environ.get("PATH", "")]
    on_path = (dict(server.env).get("PATH") or os.pathsep.join(usual)).split(os.pathsep)
    endings = os.environ.get("PATHEXT", ".EXE;.CMD;.BAT").lower().split(";") if os.name == "nt" else [""]
    names = [command] if command.lower().endswith(tuple(endings)) else [command + ending for ending in endings]
    for folder in [""] if os.path.dirname(command) else filter(None, on_path):
        for path in (os.path.join(server.folder, folder, name) for name in names):
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    fix = "To run a script, put python before it." if command.endswith(".py") else "Install it."
    raise ServerTrouble(f"can't start, because there is no program {command!r:.100}", fix)
