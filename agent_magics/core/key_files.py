"""Key files: files that people keep secrets in. They are never indexed, and never copied for generated code."""

from __future__ import annotations

import re
from pathlib import Path

_NAMES = re.compile(
    r"\.env([._-].*)?|.*\.env(\.txt)?|env\.txt|\.envrc|.*oai_config_list.*|"
    r"[._]netrc|\.pypirc|\.npmrc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)|.*\.(pem|p12|pfx)|"
    r"key_(openai|aoai)\.txt|(\.?mcp|mcp[_-]config|(cline_)?mcp_settings|claude_desktop_config|\.claude)\.json|"
    r"(credentials|secrets?|client_secret.*|kaggle)\.(json|toml|ya?ml)|.*api[ _-]?keys?(\.(txt|json))?",
    re.I,
)


def is_key_name(name: str) -> bool:
    return bool(_NAMES.fullmatch(name))


def is_key_file(path: Path) -> bool:
    """Whether the file's name, or its symlink target's name, is that of a key file."""
    return is_key_name(path.name) or is_key_name(path.resolve().name)
