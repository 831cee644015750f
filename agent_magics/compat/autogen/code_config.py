"""Classic AutoGen's `code_execution_config`, and its executors. Ours all use the sandbox."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.code_options import CodeOptions
from agent_magics.api.session import ignore, notify
from agent_magics.compat.autogen.code_functions import module_source, stub
from agent_magics.core.errors import UsageError
from agent_magics.core.messages import CodeRun
from agent_magics.core.redaction import clean
from agent_magics.sandbox.blocks import CodeBlock, find_blocks
from agent_magics.sandbox.workdir import WorkDir, check_work_dir


@dataclass(frozen=True)
class CodeResult:
    """What came of running code blocks.

    Args:
        exit_code: 0 if they all succeeded.
        output: What they printed.
        code_file: Where the first was saved, if it began with a `# filename:` line.

    Example:
        >>> executor.execute_code_blocks([CodeBlock("print(1)", "python")]).output
    """

    exit_code: int
    output: str
    code_file: str | None = None


@runtime_checkable
class CodeExtractor(Protocol):
    def extract_code_blocks(self, message: Any) -> list[CodeBlock]: ...


@runtime_checkable
class CodeExecutor(Protocol):
    """What an executor of a user's own has. Its code doesn't go to the sandbox."""

    @property
    def code_extractor(self) -> CodeExtractor:
        return MarkdownCodeExtractor()

    def execute_code_blocks(self, code_blocks: Sequence[CodeBlock]) -> CodeResult: ...

    def restart(self) -> None:
        """By default it keeps nothing from one block to the next."""


class MarkdownCodeExtractor:
    """Finds the code in a message.

    Example:
        >>> MarkdownCodeExtractor().extract_code_blocks(reply)
    """

    def extract_code_blocks(self, message: str | None) -> list[CodeBlock]:
        """The fenced blocks that hold a program, in order.

        Args:
            message: Markdown text.
        """
        return [block for block in find_blocks(message or "") if block.closed]


def _folder(work_dir: str | os.PathLike[str] | None) -> Path | None:
    """None stands for a new temporary folder."""
    if work_dir and Path(work_dir).resolve() == Path(tempfile.gettempdir()).resolve():
        notify("work_dir is the folder of all programs' temporary files, so the code gets a new folder inside it.")
        return None
    return check_work_dir(work_dir) if work_dir else None


def _seconds(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r:.40}.")
    return timeout


class LocalCommandLineCodeExecutor:
    """Runs code blocks in the sandbox. Pass it as `code_execution_config={"executor": ...}`, or call it yourself.

    Args:
        timeout: The most seconds for each block.
        virtual_env_context: Has no effect, since the sandbox has an environment of its own.
        work_dir: Where the code's files are kept. By default, a temporary folder.
        functions: Functions that the code may import.
        functions_module: The module that it imports them from.

    Example:
        >>> LocalCommandLineCodeExecutor().execute_code_blocks([CodeBlock("print(1)", "python")]).output
    """

    _must_isolate = False
    code_extractor = MarkdownCodeExtractor()  # on the class, since subclasses make it a property

    def __init__(
        self,
        timeout: float = 60,
        virtual_env_context: Any = None,
        work_dir: str | os.PathLike[str] | None = None,
        functions: Sequence[Callable[..., Any]] = (),
        functions_module: str = "functions",
        **unsupported: Any,
    ) -> None:
        ignore(type(self).__name__, {"virtual_env_context": virtual_env_context, **unsupported})
        if not functions_module.isidentifier():
            raise UsageError(f"functions_module must be a Python name, not {functions_module!r:.60}.")
        self.timeout, self.work_dir = _seconds(timeout), WorkDir(_folder(work_dir)).path
        self.functions, self.functions_module = list(functions), functions_module
        self.options = CodeOptions(
            self.work_dir,
            self.timeout,
            must_isolate=self._must_isolate,
            output_prefix="",
            modules={f"{functions_module}.py": module_source(functions)} if functions else {},
        )
        self._agent = BaseAgent("executor")
        self._agent.code = self.options

    def format_functions_for_prompt(self) -> str:
        """Text for a system message, which tells a model about `functions`."""
        heading = f"\nYour code can import these functions with `from {self.functions_module} import NAME`:"
        return "\n\n".join([heading, *map(stub, self.functions)])

    def execute_code_blocks(self, code_blocks: Sequence[CodeBlock]) -> CodeResult:
        """Runs blocks until one fails.

        Args:
            code_blocks: The blocks, in order.
        """
        from agent_magics.api.single_reply import run_code_alone

        result = run_code_alone(self._agent, code_blocks)
        named = code_blocks[0].filename if code_blocks else None
        return CodeResult(result.exit_code, result.output, str(self.work_dir / named) if named else None)

    def restart(self) -> None:
        """Each block has a fresh process already."""

    stop = restart

    def __enter__(self) -> LocalCommandLineCodeExecutor:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class DockerCommandLineCodeExecutor(LocalCommandLineCodeExecutor):
    """Needs no Docker: it uses the sandbox, and refuses to run without isolation.

    Its arguments are those of `LocalCommandLineCodeExecutor`.

    Example:
        >>> DockerCommandLineCodeExecutor(timeout=30, work_dir="coding")
    """

    _must_isolate = True


def code_options(config: Mapping[str, Any] | bool | None) -> CodeOptions | None:
    if config is False or config is None:
        return None
    if not isinstance(config, Mapping):
        raise UsageError('code_execution_config must be False or a dict, such as {"work_dir": "coding"}.')
    rest = dict(config)
    executor, last_n = rest.pop("executor", None), rest.pop("last_n_messages", "auto")
    if last_n != "auto" and not (isinstance(last_n, int) and last_n >= 0):
        raise UsageError(f'last_n_messages must be a whole number or "auto", not {last_n!r:.40}.')
    if executor == "commandline-local":
        executor = LocalCommandLineCodeExecutor(**rest.pop(executor, {}))
    if executor is None:
        folder = _folder(rest.get("work_dir"))
        options = CodeOptions(folder, _seconds(60 if rest.get("timeout") is None else rest["timeout"]))
        rest = {name: value for name, value in rest.items() if name not in ("work_dir", "timeout")}
    elif callable(getattr(executor, "execute_code_blocks", None)):
        options = _options_for(executor)
    else:
        raise UsageError(
            f"The executor {executor!r:.60} isn't supported. Use LocalCommandLineCodeExecutor, which is sandboxed, "
            "or an object of your own with execute_code_blocks."
        )
    must_isolate = bool(rest.pop("use_docker", False)) or options.must_isolate
    if must_isolate and options.own_executor and not isinstance(executor, LocalCommandLineCodeExecutor):
        raise UsageError("use_docker=True asks for isolation, and your own executor decides that. Leave it out.")
    ignore("code_execution_config", rest)
    return replace(options, must_isolate=must_isolate, last_n_messages=None if last_n == "auto" else last_n)


def _options_for(executor: Any) -> CodeOptions:
    options = executor.options if isinstance(executor, LocalCommandLineCodeExecutor) else CodeOptions(output_prefix="")
    if getattr(executor.execute_code_blocks, "__func__", None) is not LocalCommandLineCodeExecutor.execute_code_blocks:
        options = replace(options, own_executor=functools.partial(_run_by, executor))
    extractor = getattr(executor, "code_extractor", None)
    if extractor is not None and type(extractor) is not MarkdownCodeExtractor:
        options = replace(options, find_blocks=lambda text: list(extractor.extract_code_blocks(text)))
    return options


def _run_by(executor: Any, blocks: Sequence[CodeBlock]) -> CodeRun:
    result = executor.execute_code_blocks(list(blocks))
    if not isinstance(getattr(result, "exit_code", None), int):
        raise UsageError(f"execute_code_blocks gave {result!r:.60}. It must return CodeResult(exit_code, output).")
    return CodeRun(result.exit_code, (clean(str(result.output)),), isolated=False)
