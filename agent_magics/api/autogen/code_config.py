"""Classic AutoGen's `code_execution_config`, and its executors. All of them use the sandbox."""

from __future__ import annotations

import ast
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent_magics.api.session import ignore
from agent_magics.engine.agents.agent import Agent
from agent_magics.engine.agents.code_options import CodeOptions
from agent_magics.errors import SandboxError, UsageError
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


def _seconds(timeout: Any) -> float:
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
        raise UsageError(f"timeout must be a number of seconds above 0, not {timeout!r:.40}.")
    return timeout


def _source(function: Callable[..., Any]) -> str:
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError):
        raise UsageError(f"The source of {function!r} can't be found. Define it in a cell or a file.") from None
    start = next(
        (place for place, line in enumerate(source.splitlines()) if line.startswith(("def ", "async def "))), None
    )
    if start is None:
        raise UsageError("functions= takes functions made with def.")
    return "\n".join(source.splitlines()[start:])


def _imports(function: Callable[..., Any]) -> list[str]:
    """For the modules, and the things from modules, that the function finds among its globals."""
    lines = []
    used = {node.id for node in ast.walk(ast.parse(_source(function))) if isinstance(node, ast.Name)}
    for name in sorted(used & function.__globals__.keys()):
        value = function.__globals__[name]
        home = getattr(value, "__module__", None)
        if inspect.ismodule(value):
            lines.append(f"import {value.__name__} as {name}")
        elif home and home not in (function.__module__, "__main__") and getattr(value, "__name__", None):
            lines.append(f"from {home} import {value.__name__} as {name}")
    return lines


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
        self.timeout, self.work_dir = _seconds(timeout), WorkDir(work_dir).path
        self.functions, self.functions_module = list(functions), functions_module
        self.code_extractor = MarkdownCodeExtractor()
        imports = dict.fromkeys(line for function in functions for line in _imports(function))
        module = "\n\n".join(["from __future__ import annotations", *imports, *map(_source, functions)]) + "\n"
        self.options = CodeOptions(
            self.work_dir,
            self.timeout,
            must_isolate=self._must_isolate,
            output_prefix="",
            modules={f"{functions_module}.py": module} if functions else {},
        )
        self._agent = Agent("executor")
        self._agent.code = self.options

    def format_functions_for_prompt(self) -> str:
        """Text for a system message, which tells a model about `functions`."""
        stubs = []
        for function in self.functions:
            docstring = textwrap.indent(f'"""{inspect.getdoc(function)}"""\n', "    ") if function.__doc__ else ""
            stubs.append(f"def {function.__name__}{inspect.signature(function)}:\n{docstring}    ...")
        heading = f"\nYour code can import these functions with `from {self.functions_module} import NAME`:"
        return "\n\n".join([heading, *stubs])

    def execute_code_blocks(self, code_blocks: Sequence[CodeBlock]) -> CodeResult:
        """Runs blocks until one fails.

        Args:
            code_blocks: The blocks, in order.
        """
        from agent_magics.api.single_reply import run_code_alone

        result = run_code_alone(self._agent, code_blocks)
        if result is None:
            raise SandboxError("The code was not run: nothing isolates it here, and no person approved it.")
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
        folder: Path | None = check_work_dir(rest["work_dir"]) if rest.get("work_dir") else None
        options = CodeOptions(folder, _seconds(60 if rest.get("timeout") is None else rest["timeout"]))
        rest = {name: value for name, value in rest.items() if name not in ("work_dir", "timeout")}
    elif isinstance(executor, LocalCommandLineCodeExecutor):
        options = executor.options
    else:
        raise UsageError(
            f"The executor {executor!r:.60} isn't supported. Use LocalCommandLineCodeExecutor, which is sandboxed."
        )
    must_isolate = bool(rest.pop("use_docker", False)) or options.must_isolate
    ignore("code_execution_config", rest)
    return replace(options, must_isolate=must_isolate, last_n_messages=None if last_n == "auto" else last_n)
