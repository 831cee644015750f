"""Small-model prompts: extra instructions, each placed where it applies, since a small model heeds it best there."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from agent_magics.core.fences import fenced
from agent_magics.core.messages import CodeRun, Message, Preview
from agent_magics.core.redaction import clean

SOLVER = (
    "You solve tasks, using code whenever something must be computed, read or drawn. "
    "Write the whole program in one ```python block (or ```sh for shell commands), then stop and wait: "
    "your partner runs it and sends you its output. Never guess that output. "
    "Print what you need to see, and show charts with plt.show(). If the code fails, send a corrected program. "
    "When a task needs no code, just answer it."
)
FINISH_RULE = "Once the task is fully done, give the answer and end with the word TERMINATE."
_NOTEBOOK_SOLVER = (
    "You answer with Python code that runs in the user's notebook, where their variables exist already. "
    "First say in one sentence what must be computed, and from which rows and columns. "
    "Then write only the few lines that are needed, in one ```python block, and print the result. "
    "For a chart, first compute and print the values that it shows, and end with plt.show(). "
    "When a task needs no code, just answer it."
)
NOTEBOOK_HELPER = (
    "You help with the user's Jupyter notebook. You are told its last cells, its last error and its variables, but "
    "not their values. To explain something or to suggest a fix, answer in words, with short code in `backticks`. "
    "To compute or draw, write one ```python block, then stop and wait: it runs in a sandbox, on copies of the "
    "variables, and you are sent its output. Never guess that output, and never load or make up the data. Print the "
    "result, and show charts with plt.show(). Then answer in a sentence or two, without repeating the code."
)
_SMALL_NOTEBOOK_HELPER = (
    "You help with the user's Jupyter notebook. Be brief. If asked about an error, the code or a table's shape, answer "
    "in a sentence, from what you are told. To compute or draw, write a few lines in one ```python block. They use "
    "the notebook's variables, which exist already, and print the result or end with plt.show()."
)
THINK_FIRST = "Before you answer, think the problem through step by step, between <think> and </think>."
ONE_PROGRAM = r"""
root ::= "\n"? [^`\n] prose* ("```p" code* "```" [ \r\n]{0,3})?
code ::= [^`] | "`" [^`] | "``" [^`]
prose ::= code | "```" [^`p]
""".strip()
"""A grammar that ends a reply with its first Python block, after which a small model would make up the output."""

_LOOK = "Check that this data is there."
_LOOKING = "To check it, I print its column names or its first part."
_FINISH = "If that completes the task, answer in one sentence and end with TERMINATE."
_FAILED = "Say in one sentence what caused the error, then send the whole corrected program."
_WARNED = "That warning means that the result is wrong. Send the whole corrected program."
_SILENT = "The code printed nothing, so the result is not known yet. Send the whole program again, with print()."
_ANSWER = "Now answer my question in one sentence, with no code."
_ANSWER_OR_PRINT = f"The code printed nothing. If you need a value, send it again with print(). If not: {_ANSWER}"
_REDRAW = "(If that is a change to the chart, send all of the chart's code again, with the change.)"
_MADE = "The code made {names}, which the user can see."
_SUCCESS = re.compile(r"\Aexitcode: 0 \(execution succeeded\)\nCode output: ")
_LIBRARY_FRAME = re.compile(r'^  File "(?:site-packages|python|pandas|<frozen)[^"\n]*", line .*\n(?:    .*\n)*', re.M)


def system_message(built_in: str, has_data: bool) -> str:
    """The built-in system message, as a small model takes it best.

    Told of the stop word from the start, it says that beside its first code. Asked for a whole program, it begins by
    loading its data from a file that isn't there.
    """
    if NOTEBOOK_HELPER in built_in:
        return built_in.replace(f"{SOLVER} {FINISH_RULE}", "").replace(NOTEBOOK_HELPER, _SMALL_NOTEBOOK_HELPER).strip()
    return built_in.replace(FINISH_RULE, "").replace(SOLVER, _NOTEBOOK_SOLVER if has_data else SOLVER).strip()


def first_look(previews: Sequence[Preview], writes_code: bool) -> Iterator[tuple[str, str]]:
    """Turns that show the data before the task. If only told of a variable, a small model reads a made-up file."""
    code = clean("\n".join(preview.code for preview in previews if preview.code))
    facts = clean("\n".join(preview.facts for preview in previews))
    if code and writes_code:
        yield "user", f"{facts}\n\n{_LOOK}"
        yield "assistant", f"{_LOOKING}\n{fenced(code, 'python')}"
    elif facts:
        yield "user", f"Any code that you write can use this data, which is there already.\n{facts}"


def with_advice(message: Message, text: str, system: str, has_drawn: bool) -> str:
    """The text of a message from the partner who runs the code, followed by advice on what to do next."""
    if (is_asked := NOTEBOOK_HELPER in system) and has_drawn and not message.code:
        return f"{text}\n\n{_REDRAW}"
    if message.code:
        advice = _advice_after(message.code, *((_ANSWER, _ANSWER_OR_PRINT) if is_asked else (_FINISH, _SILENT)))
        return f"{_shortened(text)}\n\n{advice}"
    return f"{text.rstrip()}\n\n{_FINISH}".lstrip() if not text or text.startswith("exitcode: 0") else text


def _shortened(output: str) -> str:
    """A run's message without the parts that only take a small model time to read."""
    return _SUCCESS.sub("Output:", _LIBRARY_FRAME.sub("", output)).rstrip()


def _advice_after(run: CodeRun, finish: str, if_silent: str) -> str:
    if run.exit_code:
        return _FAILED
    if "[sandbox]" in run.output:
        return _WARNED
    if run.files:
        return f"{_MADE.format(names=', '.join(file.name for file in run.files[:5]))} {finish}"
    return finish if run.output.strip() or run.values != "{}" else if_silent
