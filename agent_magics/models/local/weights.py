"""Gets a model's weights from Hugging Face, once. A file has its final name only when it is whole."""

from __future__ import annotations

import contextlib
import io
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
from filelock import FileLock
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from tqdm import tqdm

from agent_magics.core.errors import ModelError, one_line
from agent_magics.models.local import room
from agent_magics.models.local.catalogue import HubFile, Published, projector_of

Report = Callable[[str, tuple[int, int] | None], None]
_SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_SOURCE_FILES_OF = {
    "HuggingFaceTB/SmolLM3-3B": (
        *("config.json", "tokenizer.json", "chat_template.jinja"),
        *("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"),
    ),
    "HuggingFaceTB/SmolVLM-256M-Instruct": (*_SOURCE_FILES, "preprocessor_config.json"),
}
_FIRST_PART = re.compile(r"(.*)-00001-of-(\d{5})\.gguf")


class Download(NamedTuple):
    """What getting a model will take, in bytes."""

    size: int
    kept: int
    converts: bool


def on_disk(model: Published) -> Path | None:
    if model.repository and _converted(model).exists():
        return _converted(model)
    parts = [_in_hub_cache(part) for part in _gguf_parts(model)]
    return parts[0] if parts and all(parts) else None


def plan(model: Published) -> Download:
    """Plans the download. Raises ModelError if the hub lacks the model, or this machine lacks the memory or disk."""
    with _explained(model):
        download = _plan(model)
        folder = _own_folder() if download.converts else Path(huggingface_hub.constants.HF_HUB_CACHE)
        folder.mkdir(parents=True, exist_ok=True)
    room.check_memory(model.title, download.kept + model.memory_beyond_weights)
    room.check_disk(model.title, download.size + (download.kept if download.converts else 0), folder)
    return download


def _plan(model: Published) -> Download:
    if model.gguf:
        try:
            size = sum(map(_size, _gguf_parts(model)))
            return Download(size, size, converts=False)
        except (EntryNotFoundError, HfHubHTTPError):
            if not model.repository:  # otherwise the safetensors will do: some mirrors serve only those
                raise
    missing = [file for file in _sources(model) if not (_in_hub_cache(file) or (_staging(model) / file.file).exists())]
    return Download(sum(map(_size, missing)), model.converted_size, converts=True)


def fetch(model: Published, report: Report, download: Download | None = None) -> Path:
    if found := on_disk(model):
        return found
    download = download or plan(model)
    report(f"is waiting for {model.title} to download", None)
    with _explained(model):
        if not download.converts:
            return _Downloader(model, download.size, report).get(_gguf_parts(model), None)[0]
        with FileLock(_converted(model).with_suffix(".lock")):
            return on_disk(model) or _download_and_convert(model, download, report)


def _download_and_convert(model: Published, download: Download, report: Report) -> Path:
    """Downloads and converts safetensors, in our own folder so that cleaning up can't delete the user's copies."""
    from agent_magics.models.local.convert import convert, convert_projector

    staging, draft = _staging(model), _converted(model).with_suffix(".part")
    projector = draft.with_name(projector_of(_converted(model).name))  # unused until the model's file exists too
    paths = _Downloader(model, download.size, report).get(_sources(model), staging)
    sources = {file.file: path for file, path in zip(_sources(model), paths, strict=True)}
    try:
        convert(sources, draft, model.quantisation, lambda progress: report("is converting the model", progress))
        if model.has_projector:
            convert_projector(sources, projector, model.quantisation)
        draft.replace(_converted(model))
    finally:
        draft.unlink(missing_ok=True)
    shutil.rmtree(staging, ignore_errors=True)
    return _converted(model)


@contextlib.contextmanager
def _explained(model: Published) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, EntryNotFoundError | HfHubHTTPError) and not model.repository:
            fix = "There is no such file here either. Check the name; for a private or gated model, set HF_TOKEN."
        else:
            fix = "Check the connection and the free disk space, or name a file with local:FILE.gguf."
        cause = (
            f"it answered {error.response.status_code}" if isinstance(error, HfHubHTTPError) else one_line(error, 160)
        )
        raise ModelError(f"Can't get {model.title} from Hugging Face ({cause}). {fix}") from None


def _own_folder() -> Path:
    return Path(huggingface_hub.cached_assets_path("agent_magics"))


def _converted(model: Published) -> Path:
    return _own_folder() / f"{model.title}-{model.quantisation}.gguf"


def _staging(model: Published) -> Path:
    return _own_folder() / f"{model.title}-sources"


def _sources(model: Published) -> list[HubFile]:
    return [HubFile(model.repository, name) for name in _SOURCE_FILES_OF.get(model.repository, _SOURCE_FILES)]


def _gguf_parts(model: Published) -> list[HubFile]:
    """The model's GGUF files: one, one with its projector, or numbered parts that llama.cpp finds beside the first."""
    if model.gguf and model.has_projector:
        return [model.gguf, model.gguf._replace(file=projector_of(model.gguf.file))]
    if not (model.gguf and (first := _FIRST_PART.fullmatch(model.gguf.file))):
        return [model.gguf] if model.gguf else []
    names = (f"{first[1]}-{number:05}-of-{first[2]}.gguf" for number in range(1, int(first[2]) + 1))
    return [HubFile(model.gguf.repository, name) for name in names]


def _in_hub_cache(file: HubFile) -> Path | None:
    known = huggingface_hub.try_to_load_from_cache(*file)
    return Path(known) if isinstance(known, str) else None


def _size(file: HubFile) -> int:
    address, seconds = huggingface_hub.hf_hub_url(*file), huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
    return huggingface_hub.get_hf_file_metadata(address, timeout=seconds).size or 0


class _Downloader:
    """Reports all the files of a model as one download."""

    def __init__(self, model: Published, size: int, report: Report) -> None:
        self._status, self._size, self._report = f"is downloading {model.title}", size, report
        self._finished = self._current = 0

    def get(self, files: list[HubFile], folder: Path | None) -> list[Path]:
        return [_in_hub_cache(file) or self._download(file, folder) for file in files]

    def _download(self, file: HubFile, folder: Path | None) -> Path:
        advance = self._advance

        class Progress(tqdm):  # type: ignore[type-arg]
            def __init__(self, *args: Any, **options: Any) -> None:
                kept: dict[str, Any] = {name: options[name] for name in ("total", "initial") if name in options}
                self._reported = 0.0
                super().__init__(file=io.StringIO(), **kept)

            def display(self, *args: Any, **options: Any) -> None:
                if self.total and time.monotonic() > self._reported + 0.1:
                    self._reported = time.monotonic()
                    advance(int(self.n))

        path = Path(huggingface_hub.hf_hub_download(*file, local_dir=folder, tqdm_class=Progress))
        self._finished, self._current = self._finished + (path.stat().st_size if self._current else 0), 0
        return path

    def _advance(self, done: int) -> None:
        self._current = max(self._current, done)
        self._report(self._status, (min(self._finished + self._current, self._size), self._size))
