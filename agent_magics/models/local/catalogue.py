"""The models behind `local` and `local:NAME`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from agent_magics.core.errors import MissingFileError, UsageError, suggestion

DEFAULT, LARGE, FALLBACK, VISION, EMBEDDER = "", "large", "medium", "vision", "embedder"
_HUB_FILE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)/(?P<file>(?:\w[^/\\]*/)*\w[^/\\]*)")


class HubFile(NamedTuple):
    repository: str
    file: str


class Published(NamedTuple):
    title: str
    gguf: HubFile | None
    repository: str = ""
    """The repository of the safetensors, which are converted where no GGUF is served."""
    quantisation: str = ""
    converted_size: int = 0
    memory_beyond_weights: int = 500_000_000
    """Memory needed beyond the weights, mostly for a full context. In bytes, as is `converted_size`."""
    context_tokens: int = 8192
    reply_tokens: int = 1024
    has_projector: bool = False
    """Whether it is a vision model, with a projector in a second file."""


def _smollm2(size_name: str, gguf_type: str | None, quantisation: str, megabytes: int, beyond: int) -> Published:
    title = f"SmolLM2-{size_name}-Instruct"
    repository = f"HuggingFaceTB/{title}"
    gguf = HubFile(f"{repository}-GGUF", f"{title.lower()}-{gguf_type}.gguf") if gguf_type else None
    return Published(title, gguf, repository, quantisation, megabytes * 10**6, beyond * 10**6, 4096, 512)


def _smollm3(quantisation: str, megabytes: int) -> Published:
    gguf = HubFile("ggml-org/SmolLM3-3B-GGUF", f"SmolLM3-{quantisation}.gguf")
    return Published("SmolLM3-3B", gguf, "HuggingFaceTB/SmolLM3-3B", quantisation, megabytes * 10**6, 10**9)


MODELS = {
    DEFAULT: _smollm3("Q4_K_M", 1920),
    LARGE: _smollm3("Q8_0", 3280),
    FALLBACK: _smollm2("1.7B", "q4_k_m", "Q4_0", 1060, 950),
    "small": _smollm2("360M", "q8_0", "Q8_0", 390, 300),
    "tiny": _smollm2("135M", None, "Q8_0", 145, 200),
    VISION: Published(
        "SmolVLM-256M-Instruct",
        HubFile("ggml-org/SmolVLM-256M-Instruct-GGUF", "SmolVLM-256M-Instruct-Q8_0.gguf"),
        "HuggingFaceTB/SmolVLM-256M-Instruct",
        "Q8_0",
        converted_size=280_000_000,
        reply_tokens=256,
        has_projector=True,
    ),
    EMBEDDER: Published(
        "all-MiniLM-L6-v2", None, "sentence-transformers/all-MiniLM-L6-v2", "Q8_0", 25_000_000, 100_000_000, 512
    ),
}
# The reply cache knows a model by these names. "" meant SmolLM2-1.7B when the first replies were stored.
_CACHED_AS = {DEFAULT: "SmolLM3-3B at 4 bits", LARGE: "SmolLM3-3B", FALLBACK: ""}


def projector_of(file: str) -> str:
    """The name of the projector file that lies beside a vision model's file."""
    return f"mmproj-{file}"


def cache_name(name: str) -> str:
    return _CACHED_AS.get(name, name)


def checked_name(name: str) -> str:
    """Validates a model's name: one in the catalogue, a file's path (made absolute), or OWNER/REPO/FILE.gguf."""
    if name in MODELS:
        return name
    if not name.lower().endswith(".gguf"):
        raise UsageError(
            f"There is no model local:{name}.{suggestion(name, MODELS)} Use local, local:large, local:medium, "
            "local:small, local:tiny, local:vision, local:FILE.gguf or local:OWNER/REPO/FILE.gguf."
        )
    path = Path(name).expanduser().absolute()
    if os.path.isfile(path):
        return str(path)
    if not _HUB_FILE.fullmatch(name):
        raise MissingFileError(f"There is no model file {path}. Check the name and the folder.")
    return name


def published(name: str) -> Published | None:
    """The published model for a name from `checked_name`. None for a file of the user's own."""
    if found := _HUB_FILE.fullmatch(name):
        return Published(name, HubFile(found["repository"], found["file"]))
    return MODELS.get(name)
