"""Classic AutoGen's `autogen.coding`. Both of these executors use the sandbox."""

from agent_magics.compat.autogen.code_config import (
    CodeResult,
    DockerCommandLineCodeExecutor,
    LocalCommandLineCodeExecutor,
    MarkdownCodeExtractor,
)
from agent_magics.sandbox.blocks import CodeBlock

__all__ = [
    "CodeBlock",
    "CodeResult",
    "DockerCommandLineCodeExecutor",
    "LocalCommandLineCodeExecutor",
    "MarkdownCodeExtractor",
]
