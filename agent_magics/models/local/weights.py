"""Gets a model's weights from its publisher, once. A file has its final name only when it is whole."""

from __future__ import annotations

import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from filelock import FileLock
from tqdm import tqdm

from agent_magics.errors import ModelError, one_line
from agent_magics.models.local.catalogue import Published

Report = Callable[[str, tuple[int, int] | None], None]
_SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def fetch(model: Published, report: Report) -> Path:
    name = model.repository.partition("/")[2]
    try:
        converted = huggingface_hub.cached_assets_path("agent_magics") / f"{name}-{model.quantisation}.gguf"
        if converted.exists():
            return converted
        if model.gguf_file:
            known = huggingface_hub.try_to_load_from_cache(f"{model.repository}-GGUF", model.gguf_file)
            if isinstance(known, str):
                return Path(known)
        report(f"is waiting for {name} to download", None)
        with FileLock(converted.with_suffix(".lock")):
            return converted if converted.exists() else _download_or_convert(model, converted, report)
    except Exception as error:
        raise ModelError(
            f"Can't get {name} from Hugging Face ({one_line(error, 160)}). "
            "Check the connection and the free disk space, or name a file with local:FILE.gguf."
        ) from None


def _download_or_convert(model: Published, converted: Path, report: Report) -> Path:
    if model.gguf_file:
        try:
            return _download(f"{model.repository}-GGUF", model.gguf_file, report)
        except (huggingface_hub.errors.EntryNotFoundError, huggingface_hub.errors.HfHubHTTPError):
            pass  # some mirrors serve only safetensors
    from agent_magics.models.local.convert import convert

    sources = {name: _download(model.repository, name, report) for name in _SOURCE_FILES}
    draft = converted.with_suffix(".part")
    convert(sources, draft, model.quantisation, lambda progress: report("is converting the model", progress))
    return draft.replace(converted)


def _download(repository: str, file: str, report: Report) -> Path:
    class Progress(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            kept: dict[str, Any] = {name: options[name] for name in ("total", "initial") if name in options}
            self._reported = 0.0
            super().__init__(file=io.StringIO(), **kept)

        def display(self, *args: Any, **options: Any) -> None:
            if self.total and time.monotonic() > self._reported + 0.1:
                self._reported = time.monotonic()
                report(f"is downloading {repository.partition('/')[2]}", (int(self.n), int(self.total)))

    return Path(huggingface_hub.hf_hub_download(repository, file, tqdm_class=Progress))
