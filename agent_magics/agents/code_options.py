"""How an agent runs the code that it receives."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_magics.core.messages import CodeRun
from agent_magics.sandbox.blocks import CodeBlock, find_blocks


@dataclass(eq=False)
class CodeOptions:
    work_dir: Path | None = None
    timeout: float = 60
    network: bool = False
    stateful: bool = False
    last_n_messages: int | None = None
    """None looks at all that others have said since the agent last spoke or code last ran."""
    must_isolate: bool = False
    fresh_dir: bool = False
    """Whether each new chat from outside starts in an empty temporary folder."""
    output_prefix: str = "\n"
    files: tuple[str, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    share: Callable[[], Mapping[str, Any]] = dict
    get: tuple[str, ...] = ()
    namespace: Callable[[], dict[str, Any]] | None = None
    """The notebook's variables, among which those of `get` are put."""
    find_blocks: Callable[[str], list[CodeBlock]] = field(default=find_blocks)
    own_executor: Callable[[Sequence[CodeBlock]], CodeRun] | None = None
    """A user's own way of running blocks, in place of the sandbox."""
    is_for_notebook: bool = False
    """Whether it runs the code of `%%ask`. Its partner is then told so, and runs no code itself."""

    @property
    def has_users_data(self) -> bool:
        return bool(self.files or self.work_dir or self.share())
