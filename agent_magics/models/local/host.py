"""The embedded model's process: gets the weights, then serves them on loopback until the kernel ends."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from typing import Any

import psutil

from agent_magics.errors import AgentMagicsError, ModelError
from agent_magics.models.local.catalogue import MODELS

CONTEXT_TOKENS = 4096


def main() -> None:
    reports = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # llama.cpp writes to standard output too
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_kernel, daemon=True).start()

    def report(**news: Any) -> None:
        print(json.dumps(news), file=reports, flush=True)

    try:
        path = order["model"]
        if path in MODELS:
            from agent_magics.models.local.weights import fetch

            path = str(fetch(MODELS[path], lambda status, progress: report(status=status, progress=progress)))
        report(status="is loading the model", progress=None)
        server = _serve(path, order["key"])
    except AgentMagicsError as error:
        report(error=str(error))
        return
    report(address=f"{server.listening_address}/v1")
    threading.Event().wait()


def _end_with_kernel() -> None:
    kernel = psutil.Process(os.getppid())
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    while kernel.is_running():  # its own forks may hold the pipe open after it has gone
        time.sleep(1)
    os._exit(0)


def _serve(path: str, key: str) -> Any:
    import xllamacpp

    cores = min(psutil.cpu_count(logical=False) or 1, 8)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    options = xllamacpp.CommonParams()
    options.model.path = path
    options.hostnames, options.port, options.api_keys, options.ui = ["127.0.0.1"], 0, [key], False
    options.n_ctx, options.verbosity = CONTEXT_TOKENS, 1
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = int(
        os.environ.get("AGENT_MAGICS_THREADS") or cores
    )
    # Agents take turns, so each one's prompt is kept in RAM and not read again.
    options.n_parallel, options.slot_prompt_similarity, options.cache_ram_mib = 1, 0, 1024
    # A request can be cancelled only between batches.
    options.n_batch = options.n_ubatch = 128
    try:
        return xllamacpp.Server(options)
    except RuntimeError:
        raise ModelError(f"llama.cpp can't load {path}. Check that it is a whole GGUF file of a chat model.") from None
