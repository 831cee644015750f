"""The embedded model's process: gets the weights, then serves them on loopback until the kernel ends.

It sends the kernel one JSON object a line. After an `offer` it waits for a line, which lets the download begin.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from agent_magics.core.errors import AgentMagicsError, ModelError
from agent_magics.models.local import room
from agent_magics.models.local.catalogue import DEFAULT, FALLBACK, MODELS, Published, projector_of, published

Tell = Callable[..., None]


def main() -> None:
    reports = open(os.dup(1), "w")  # noqa: SIM115
    os.dup2(2, 1)  # llama.cpp writes to standard output too
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with, args=(psutil.Process(order["kernel"]),), daemon=True).start()

    def tell(**news: Any) -> None:
        print(json.dumps(news), file=reports, flush=True)

    try:
        model, path, why = _model_or_fallback(order["model"], tell)
        tell(status="is loading the model", progress=None)
        server = _serve(path, model, order["key"], order["embeds"])
    except AgentMagicsError as error:
        tell(error=str(error))
        return
    address, key = server.listening_address, order["key"]
    tell(ready={"address": f"{address}/v1", "has_tools": _template_has_tools(address, key), "fell_back_because": why})
    threading.Event().wait()


def _end_with(kernel: psutil.Process) -> None:
    """Exits when the kernel ends. It polls: on Windows, a thread that waits on stdin makes `import numpy` hang."""
    with contextlib.suppress(psutil.Error):
        while kernel.is_running() and kernel.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(0)


def _model_or_fallback(name: str, tell: Tell) -> tuple[Published, str, str]:
    """The model to serve, its file and, if it is the fallback, the reason."""
    if (wanted := published(name)) is None:
        return Published(name, None), name, ""
    if name != DEFAULT:
        return wanted, _obtain(wanted, tell), ""
    from agent_magics.models.local import weights

    on_disk = weights.on_disk(wanted)
    try:
        if on_disk:
            room.check_memory(wanted.title, on_disk.stat().st_size + wanted.memory_beyond_weights)
        return wanted, _obtain(wanted, tell), ""
    except ModelError as problem:
        why = str(problem).partition(". ")[0]
    try:
        return MODELS[FALLBACK], _obtain(MODELS[FALLBACK], tell, f"{why}, so a smaller model takes its place. "), why
    except ModelError as problem:
        if on_disk:  # last resort: a downloaded model, though too little memory makes it slow
            return wanted, str(on_disk), ""
        raise ModelError(f"{why}. local:{FALLBACK} can't take its place: {problem}") from None


def _obtain(model: Published, tell: Tell, preface: str = "") -> str:
    from agent_magics.models.local import weights

    if found := weights.on_disk(model):
        return str(found)
    download = weights.plan(model)
    if download.size:
        offer = f"{preface}{model.title} is a one-time download of {room.gigabytes(download.size)} from Hugging Face"
        tell(offer=offer + (f", of which {room.gigabytes(download.kept)} stays on disk." if download.converts else "."))
        if not sys.stdin.readline():
            os._exit(0)
    return str(weights.fetch(model, lambda status, progress: tell(status=status, progress=progress), download))


def _serve(path: str, model: Published, key: str, embeds: bool) -> Any:
    import xllamacpp

    cores = min(psutil.cpu_count(logical=False) or 1, 8)
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    options = xllamacpp.CommonParams()
    options.model.path = path
    options.hostnames, options.port, options.api_keys, options.ui = ["127.0.0.1"], 0, [key], False
    options.n_ctx, options.verbosity = model.context_tokens, 1
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = int(
        os.environ.get("AGENT_MAGICS_THREADS") or cores
    )
    # Agents take turns, so each one's prompt is kept in RAM and not read again.
    options.n_parallel, options.slot_prompt_similarity = 1, 0
    options.cache_ram_mib = min(1024, room.free_memory() // 8 >> 20)
    # A request can be cancelled only between batches.
    options.n_batch = options.n_ubatch = 128
    if model.has_projector:
        options.mmproj.path = str(Path(path).with_name(projector_of(Path(path).name)))
    if embeds:  # a text must fit into one batch
        options.embedding, options.cache_ram_mib = True, 0
        options.n_ctx = options.n_batch = options.n_ubatch = min(model.context_tokens, 2048)
    try:
        return xllamacpp.Server(options)
    except RuntimeError:
        raise ModelError(f"llama.cpp can't load {path}. Check that it is a whole GGUF file of a chat model.") from None


def _template_has_tools(address: str, key: str) -> bool:
    """Whether the chat template offers tools and keeps earlier calls in the history. SmolLM3's drops the calls."""
    request = urllib.request.Request(f"{address}/props", headers={"Authorization": f"Bearer {key}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        abilities = json.load(response)["chat_template_caps"]
    return bool(abilities["supports_tools"] and abilities["supports_tool_calls"])
