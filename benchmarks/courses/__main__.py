"""Runs each notebook after one added cell, with no key, and then replays it with every connection refused."""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

import agent_magics
from agent_magics.commands.cli.kernels import ThisInterpreter, private_address
from agent_magics.core.errors import one_line
from agent_magics.models.keys import KEY_VARIABLES
from benchmarks.courses import model, services
from tests.support.offline import OFFLINE
from tests.support.server import Server

ADDED_CELL = "%load_ext agent_magics\n%agent_capture"
_INSTALLS = re.compile(r"^\s*[%!]\s*pip\b.*$", re.M)
_ONLY_INSTALLED = re.compile(r"\s*(%%capture.*)?\s*")
_NEEDS = {
    "ModuleNotFoundError": "another package",
    "ImportError": "another package",
    "StdinNotImplementedError": "a person's input",
    "FileNotFoundError": "a file",
}


def _cells(path):
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = (_INSTALLS.sub("", "".join(cell["source"])) for cell in cells if cell["cell_type"] == "code")
    return [source for source in sources if not _ONLY_INSTALLED.fullmatch(source)]


def _run(path, set_up, variables, saved_as):
    """The error's name and line, if a cell failed. It runs in a copy of the notebook's folder."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(one) for one in [*set_up, *_cells(path)]])
    with tempfile.TemporaryDirectory() as folder, private_address() as address:
        shutil.copytree(path.parent, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.ipynb"))
        environment = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES}
        environment |= {"AGENT_MAGICS_JOURNAL": os.path.join(folder, ".journal"), **_tokenizers(), **variables}
        try:
            NotebookClient(notebook, timeout=120, km=ThisInterpreter(**address)).execute(
                cwd=folder, env=environment, cleanup_kc=True, stderr=subprocess.DEVNULL
            )
        except CellExecutionError as error:
            return error.ename, one_line(f"{error.ename}: {error.evalue}", 250)
        except (CellTimeoutError, DeadKernelError) as error:
            return type(error).__name__, type(error).__name__
        finally:
            nbformat.write(notebook, saved_as)
    return None


def _tokenizers():
    """tiktoken downloads its tables once. LlamaIndex ships copies, which stand for that download."""
    [folder] = importlib.util.find_spec("llama_index.core").submodule_search_locations
    return {"TIKTOKEN_CACHE_DIR": os.path.join(folder, "_static", "tiktoken_cache")}


def _origins(notebook):
    return [message.origin for chat in agent_magics.load(notebook) for message in chat.messages if message.reply]


def _outcome(path, server, redirect):
    if "langgraph_sdk" in "".join(_cells(path)):
        return "set aside", "it needs a LangGraph server"
    with tempfile.TemporaryDirectory() as folder:
        live, again = Path(folder, "live.ipynb"), Path(folder, "again.ipynb")
        variables = {"VLLM_BASE_URL": server.url, "AGENT_MAGICS_MODEL": "vllm:m", "AGENT_MAGICS_EMBEDDER": "vllm:e"}
        if failure := _run(
            path, [OFFLINE, redirect, ADDED_CELL], variables | {"TAVILY_API_KEY": "tvly-stand-in-0123456789"}, live
        ):
            return (
                ("set aside", f"it needs {_NEEDS[failure[0]]} ({failure[1]})")
                if failure[0] in _NEEDS
                else ("FAILED", failure[1])
            )
        if not (calls := _origins(live)):
            return "set aside", "it calls no model"
        no_connection = OFFLINE.replace(
            '(None, "127.0.0.1", b"127.0.0.1", "localhost", b"localhost", "::1")', "(None,)"
        )
        assert no_connection != OFFLINE
        if failure := _run(
            path, [no_connection, f"{ADDED_CELL}\n%agent_replay {live}"], {"AGENT_MAGICS_MAX_CALLS": "0"}, again
        ):
            return "NOT REPLAYED", failure[1]
        if _origins(again) != ["replayed"] * len(calls):
            return "NOT REPLAYED", f"{_origins(again).count('replayed')} of {len(calls)} calls"
    return "replayed", f"{len(calls)} calls"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.courses", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD", help="run only those whose name holds one")
    arguments = parser.parse_args()
    paths = sorted(arguments.checkout.glob("*/*.ipynb"))
    paths = [path for path in paths if not arguments.words or any(word in path.stem for word in arguments.words)]
    redirect, outcomes = services.start(), []
    with Server() as server, ThreadPoolExecutor(2) as pool:
        server.otherwise, server.embed, server.keeps_requests = model.reply_to, model.vectors_for, False
        for path, (outcome, why) in zip(
            paths, pool.map(lambda one: _outcome(one, server, redirect), paths), strict=True
        ):
            print(f"{outcome:13} {path.stem}: {why}", flush=True)
            outcomes.append(outcome)
    tried = len(outcomes) - outcomes.count("set aside")
    ran, replayed = tried - outcomes.count("FAILED"), outcomes.count("replayed")
    print(f"{ran} of {tried} ran and {replayed} replayed, of {len(paths)} in all.")
    sys.exit(outcomes.count("replayed") < tried)


main()
