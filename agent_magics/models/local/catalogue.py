"""The models behind `local`, `local:small` and `local:tiny`."""

from __future__ import annotations

from typing import NamedTuple


class Published(NamedTuple):
    repository: str
    gguf_file: str | None
    """In the publisher's `-GGUF` repository, where there is one."""
    quantisation: str
    """For converting the safetensors, when no GGUF is served."""


MODELS = {
    "": Published("HuggingFaceTB/SmolLM2-1.7B-Instruct", "smollm2-1.7b-instruct-q4_k_m.gguf", "Q4_0"),
    "small": Published("HuggingFaceTB/SmolLM2-360M-Instruct", "smollm2-360m-instruct-q8_0.gguf", "Q8_0"),
    "tiny": Published("HuggingFaceTB/SmolLM2-135M-Instruct", None, "Q8_0"),
}
