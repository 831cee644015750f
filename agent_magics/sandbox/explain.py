"""Turns a block's raw output into what the model reads, and hints for the person."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from agent_magics.sandbox.policy import MIB, OUTPUT_CHARS, Limits
from agent_magics.sandbox.processes import Outcome

_NO_NETWORK = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Network is unreachable|"
    r"Could not resolve host|Failed to establish a new connection|No matching distribution|"
    r"Connection refused|urlopen error|socket\.py.*\n(?:.*\n){1,4}PermissionError|Couldn't connect"
)
_DENIED = re.compile(r"Permission denied|Read-only file system|Operation not permitted")
_MISSING = re.compile(r"No such file or directory: '([^'\n]{1,300})'|: ([^\s:]{1,300}): No such file")
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def shorten_paths(text: str, own_folders: dict[str, str]) -> str:
    """Strips colours and shortens paths, which saves tokens, hides user names and keeps cache keys stable."""
    places = {**own_folders, sys.prefix: "python", sys.base_prefix: "python", str(Path.home()): "~"}
    places |= {path: "site-packages" for path in sys.path if path.endswith("-packages")}
    for path in sorted(places, key=len, reverse=True):
        if path not in ("/", "/usr", "/usr/local") and path in text:
            whole = rf"(?<![\w/.-]){re.escape(path)}"
            if places[path] == ".":
                text = re.sub(whole + re.escape(os.sep), "", text)
            text = re.sub(whole + r"(?![\w-])", places[path], text)
    return _COLOURS.sub("", text)


def last_states(output: str) -> str:
    """Keeps only the final state of each line that carriage returns rewrite, such as a progress bar."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))


def head_and_tail(text: str, room: int = OUTPUT_CHARS) -> str:
    if len(text) <= room:
        return text
    gap = "\n[... the middle of the output is left out ...]\n"
    half = (room - len(gap)) // 2
    return text[:half] + gap + text[len(text) - half :]


def limit_reached(outcome: Outcome, limits: Limits, timeout: float) -> tuple[str, str]:
    """What to tell the model and the person, if a limit ended the block."""
    limit = outcome.limit
    if outcome.exit_code and not limit:
        if "MemoryError" in outcome.output or "Cannot allocate memory" in outcome.output:
            limit = "memory"
        elif "File too large" in outcome.output or "File size limit" in outcome.output:
            limit = "disk"
    for_model = {
        "time": f"Timeout: stopped after {timeout:g} seconds. Make the code finish sooner.",
        "memory": f"Stopped at the memory limit of {limits.memory // MIB} MiB. Work in smaller pieces.",
        "processes": f"Stopped at the limit of {limits.processes} processes. Start fewer.",
        "disk": f"Stopped at the disk limit of {limits.disk // MIB} MiB. Delete files, and write less.",
        "output": f"Stopped at the output limit of {limits.output // MIB} MiB. Print less.",
        "supervisor": "The process that watches the code was killed. Try again.",
    }
    return for_model.get(limit, ""), "--timeout gives each block more time." if limit == "time" else ""


def access_blocked(output: str, network: bool) -> tuple[str, str]:
    """What to tell the model and the person, if the output shows that isolation got in the way."""
    if not network and _NO_NETWORK.search(output):
        return (
            "The sandbox has no network, so downloads and pip install fail. Use what is already here.",
            "The sandbox blocked the network. Allow it with --network, or %agent_config network=on.",
        )
    if "Invalid cross-device link" in output:
        return "The sandbox can't rename or link between these folders. Use shutil.move or shutil.copy.", ""
    missing = [quoted or bare for quoted, bare in _MISSING.findall(output)[:20]]
    if _DENIED.search(output) or any(path.startswith(("/", "~", "..")) for path in missing):
        return (
            "The sandbox lets code read and write only in the current folder. Use relative paths.",
            "The sandbox hides your files. Pass data in with --files or --share, or name a --work-dir.",
        )
    for path in missing:
        if os.path.exists(path):
            return (
                "The sandbox holds only the files that you were told about or have made.",
                f"{path} is beside the notebook, which the sandbox hides. Pass it in with --files {path}.",
            )
    return "", ""
