"""Picks out the code that worked in a chat, and puts code into a new cell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from agent_magics.core.chat_log import ChatLog, each_with_its_past
from agent_magics.core.fences import PYTHON, SHELL
from agent_magics.core.messages import Message
from agent_magics.display import frontend
from agent_magics.sandbox import programs
from agent_magics.sandbox.blocks import CodeBlock, as_plain_python, find_blocks
from agent_magics.sandbox.randomness import seeded
from agent_magics.sandbox.workdir import is_inside_name

WARNING = "A model wrote this code. Here it runs outside the sandbox, so read it first."


def is_runnable(block: CodeBlock) -> bool:
    return block.closed and block.language in PYTHON | SHELL and is_inside_name(block.filename or "x")


class Judged(NamedTuple):
    message: Message
    """The message that holds the block or, if the person edited it, the report of its run."""
    block: CodeBlock
    works: bool
    seed: str = ""

    @property
    def code(self) -> str:
        return as_plain_python(self.block.code)

    @property
    def as_it_ran(self) -> str:
        return seeded(self.code, self.seed) if self.seed else self.code


def judged_blocks(log: ChatLog) -> Iterator[Judged]:
    """Each code block of a chat, with whether it ran and worked. If no agent runs code, all runnable ones count."""
    may_be_declined = log.setup.runs_code if log.setup else bool(log.answers)
    is_untried = not (may_be_declined or any(message.code for message in log.messages))
    earlier = {message.id for message in log.earlier_messages}  # in their own chat, they may have been declined

    def never_run() -> Iterator[Judged]:
        return _judged(waiting, len(waiting) if is_untried and waiting and waiting[0][0].id not in earlier else 0)

    waiting: list[tuple[Message, CodeBlock]] = []
    for message in log.messages:
        if blocks := find_blocks(message.code.edited if message.code else message.content or ""):
            yield from never_run()
            waiting = [(message, block) for block in blocks]
        if run := message.code:
            yield from _judged(waiting, len(run.outputs) - 1 if run.exit_code else len(waiting), run.seed)
            waiting = []
    yield from never_run()


def _judged(blocks: Sequence[tuple[Message, CodeBlock]], good: int, seed: str = "") -> Iterator[Judged]:
    for place, (said, block) in enumerate(blocks):
        yield Judged(said, block, is_runnable(block) and place < good, seed)


def is_about_notebook(log: ChatLog) -> bool:
    return any(message.is_about_notebook for message in (*log.earlier_messages, *log.own_messages))


def working_python(log: ChatLog) -> tuple[list[Judged], list[Judged]]:
    """The Python that worked: in the chats that this one continues, and in this one."""
    own, judged = {message.id for message in log.messages}, judged_blocks(each_with_its_past([log])[0])
    found = [one for one in judged if one.works and one.block.language in PYTHON]
    return [one for one in found if one.message.id not in own], [one for one in found if one.message.id in own]


def notebook_code(log: ChatLog) -> str:
    """The latest answer's code under `%%ask`, with what it needs from earlier blocks, and with no looks at the data."""
    older, recent = working_python(log)
    found = [*older, *recent]
    useful = [one for one in recent if not programs.only_looks(one.code)] or recent or found
    if not useful:
        return ""
    first = next(place for place, one in enumerate(found) if one.message is useful[-1].message)
    code = "\n\n".join(programs.without_looks(one.code) for one in useful if one.message is useful[-1].message)
    before = [one.as_it_ran for one in found[:first]]
    variables = frontend.shell().user_ns if frontend.shell() else {}
    return "\n".join([*programs.completed(code, before[len(older) :], before[: len(older)], variables).preamble, code])


def saving_code(block: CodeBlock) -> str:
    """Python that leaves the file which a `# filename:` line asks for."""
    path = f"pathlib.Path({block.filename!r})"
    return (
        f"import pathlib\n{path}.parent.mkdir(parents=True, exist_ok=True)\n{path}.write_text({block.code!r}, 'utf-8');"
    )


def blocks_for_cell(logs: Sequence[ChatLog]) -> Iterator[CodeBlock]:
    for log, whole in zip(logs, each_with_its_past(logs), strict=True):
        if not is_about_notebook(log):
            yield from (one.block for one in judged_blocks(whole) if one.works)
        elif code := notebook_code(log):
            yield CodeBlock(code, "python")


def to_new_cell(blocks: Iterable[CodeBlock]) -> bool:
    """Adds the runnable blocks to the one new cell that appears when this cell ends. False if there are none."""
    sources = [source for block in blocks if is_runnable(block) for source in _as_python(block)]
    if sources and (cell := frontend.current_cell()):
        cell.code_for_next |= dict.fromkeys(sources)
        frontend.shell().set_next_input("\n\n".join([f"# {WARNING}", *cell.code_for_next]))
    return bool(sources)


def _as_python(block: CodeBlock) -> Iterator[str]:
    if block.filename:
        yield saving_code(block)
    code = block.code.strip("\n")
    yield code if block.language in PYTHON else f"get_ipython().run_cell_magic('bash', '', {code!r})"
