"""Classic AutoGen's `code_utils`."""

from __future__ import annotations

import os
import re
import types
import venv
from typing import Any

from agent_magics.compat.autogen.code_config import DockerCommandLineCodeExecutor, LocalCommandLineCodeExecutor
from agent_magics.core import limits
from agent_magics.core.errors import UsageError
from agent_magics.core.fences import find_fences
from agent_magics.core.files import read_text
from agent_magics.sandbox.blocks import CodeBlock, guess_language

DEFAULT_MODEL, FAST_MODEL = "gpt-4", "gpt-3.5-turbo"
DEFAULT_TIMEOUT = 600
UNKNOWN = "unknown"


def content_str(content: str | list[Any] | None) -> str:
    """With "<image>" in each picture's place."""
    if not isinstance(content, list):
        return content or ""
    return "".join(block if isinstance(block, str) else block.get("text", "<image>") for block in content)


def infer_lang(code: str) -> str:
    return guess_language(code) or UNKNOWN


def extract_code(
    text: str | list[Any], pattern: str | None = None, detect_single_line_code: bool = False
) -> list[tuple[str, str]]:
    """The language and text of each fenced block. With none, the whole text, in the language "unknown"."""
    text = content_str(text)
    if pattern:
        blocks = re.findall(pattern, text, re.S)
    else:
        blocks = [(tag, code.removesuffix("\n")) for tag, code, closed, *_ in find_fences(text) if closed]
    if detect_single_line_code:
        prose = re.sub(r"```.*?```", "", text, flags=re.S)
        return [*blocks, *(("", code.strip()) for code in re.findall(r"`([^`]+)`", prose))]
    return blocks or [(UNKNOWN, text)]


def execute_code(
    code: str | None = None,
    timeout: float | None = None,
    filename: str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    use_docker: Any = False,
    lang: str = "python",
) -> tuple[int, str, None]:
    """Runs code, or else the file of that name in the work dir, in the sandbox. The None is for Docker's image."""
    kind = DockerCommandLineCodeExecutor if use_docker else LocalCommandLineCodeExecutor
    executor = kind(timeout or DEFAULT_TIMEOUT, work_dir=work_dir)
    if code is None:
        if not (filename and work_dir):
            raise UsageError("execute_code needs code, or a filename and the work_dir that holds that file.")
        code = read_text(executor.work_dir / filename, limits.MESSAGE_CHARS)
    elif filename and not CodeBlock(code, lang).filename:
        code = f"# filename: {filename}\n{code}"
    result = executor.execute_code_blocks([CodeBlock(code, lang)])
    return result.exit_code, result.output, None


def create_virtual_env(dir_path: str | os.PathLike[str], **options: Any) -> types.SimpleNamespace:
    builder = venv.EnvBuilder(**options or {"with_pip": True})
    builder.create(dir_path)
    return builder.ensure_directories(dir_path)
