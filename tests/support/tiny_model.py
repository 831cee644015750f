"""The real tiny model's files. Another process fetches them, since a test's own reaches only loopback."""

import functools
import json
import subprocess
import sys
from pathlib import Path

_SET_UP = "import json, huggingface_hub\nfrom agent_magics.models.local import catalogue, weights\n"
_SET_UP += "tiny = catalogue.MODELS['tiny']\n"


def _fetched(expression):
    return json.loads(subprocess.check_output([sys.executable, "-c", f"{_SET_UP}print(json.dumps({expression}))"]))


@functools.cache
def tiny_sources():
    paths = _fetched("{source.file: huggingface_hub.hf_hub_download(*source) for source in weights._sources(tiny)}")
    return {name: Path(path) for name, path in paths.items()}


@functools.cache
def tiny_gguf():
    return Path(_fetched("str(weights.fetch(tiny, lambda *news: None))"))
