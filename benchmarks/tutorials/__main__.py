"""Runs each tutorial in a kernel of its own, after the one added cell, and counts those in which no cell fails."""

import argparse
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from agent_magics.api.session import ANSWERS_VARIABLE
from agent_magics.commands.cli.kernels import ThisInterpreter, private_address
from agent_magics.core.errors import one_line
from agent_magics.models.keys import KEY_VARIABLES
from benchmarks.tutorials.library import LIBRARIES
from benchmarks.tutorials.model import reply_to
from tests.support.server import Server

ADDED_CELL = "%load_ext agent_magics\n%agent_alias autogen agentscope\n%agent_config override=m"
_INSTALLS = re.compile(r"^\s*[%!]\s*pip\b.*$", re.M)
_PERSON = ["", "", "exit"] * 100


def _cells(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".py":
        return [text]
    cells = ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    return [
        cell for source in cells if (cell := _INSTALLS.sub("", source)).strip() not in ("", "%%capture --no-stderr")
    ]


def _failure(path: Path, server: Server) -> str:
    """Empty if it ran to its end. Any other address goes to the scripted server as a proxy, which refuses it."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(one) for one in [ADDED_CELL, *_cells(path)]])
    with tempfile.TemporaryDirectory() as folder, private_address() as address:
        environment = {
            **os.environ,
            **dict.fromkeys([*KEY_VARIABLES, "COHERE_API_KEY"], "placeholder"),
            **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], server.url.removesuffix("/v1")),
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
            "OPENAI_BASE_URL": server.url,
            "XDG_CACHE_HOME": folder,
            "AGENT_MAGICS_JOURNAL": os.path.join(folder, ".journal"),
            ANSWERS_VARIABLE: json.dumps(_PERSON),
        }
        client = NotebookClient(notebook, timeout=600, km=ThisInterpreter(**address))
        try:
            client.execute(cwd=folder, env=environment, cleanup_kc=True)
        except CellExecutionError as error:
            return one_line(f"cell {client.code_cells_executed - 1}: {error.ename}: {error.evalue}", 300)
        except (CellTimeoutError, DeadKernelError) as error:
            return type(error).__name__
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tutorials", description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD", help="run only those whose name holds one")
    arguments = parser.parse_args()
    library = LIBRARIES[arguments.library]
    paths = sorted(path for pattern in library.patterns for path in arguments.checkout.glob(pattern))
    if not paths:
        parser.error(f"{arguments.checkout} has nothing under {library.patterns[0]}")
    outcomes = []
    with Server() as server:
        server.otherwise = reply_to
        for path in (
            path for path in paths if not arguments.words or any(word in path.stem for word in arguments.words)
        ):
            if need := library.need_of(path.stem):
                print(f"skipped {path.stem}: it needs {need}")
                continue
            started = time.monotonic()
            outcomes.append(failure := _failure(path, server))
            print(
                f"{'FAILED ' if failure else 'ran    '} {path.stem} ({time.monotonic() - started:.0f} s) {failure}",
                flush=True,
            )
            server.requests.clear()
    print(f"{outcomes.count('')} of {len(outcomes)} ran unchanged, of {len(paths)} in all.")
    sys.exit(any(outcomes))


main()
