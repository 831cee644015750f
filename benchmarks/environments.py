"""Each peer in an environment of its own, made once."""

import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

HOME = Path(os.environ.get("BENCHMARK_ENVIRONMENTS", Path(__file__).parent.parent / ".venv-peers"))
PEERS = {
    # The same data libraries as ours, since its executor is timed on them.
    "autogen": ["autogen[openai]==0.14.1", *(f"{name}=={version(name)}" for name in ("pandas", "matplotlib", "numpy"))],
    "autogen-agentchat": ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5"],
    "agentscope": ["agentscope==1.0.21", "mcp<2", "greenlet", "tqdm"],
}
PROXIES = {"litellm": ["litellm[proxy]==1.108.22"]}


def python_for(name: str) -> str:
    if name not in (packages := PEERS | PROXIES):
        return sys.executable
    folder = HOME / name
    python = str(folder / "bin" / "python")
    if not (folder / "ready").exists():
        uv = [sys.executable, "-m", "uv", "-q"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages[name]], check=True)
        (folder / "ready").touch()
    return python
