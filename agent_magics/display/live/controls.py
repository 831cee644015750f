"""The controls of a running chat. Their callbacks may fire on another thread, so they only signal the chat."""

from __future__ import annotations

import functools
import json
import queue
import threading
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

from agent_magics.core.chat_log import Answer
from agent_magics.core.errors import RetryAsked, StartOver
from agent_magics.core.events import DECLINE, EXIT, Question
from agent_magics.core.fences import fenced
from agent_magics.core.ids import digest, new_id
from agent_magics.core.json_text import decode_arguments
from agent_magics.core.messages import NOTHING_ATTACHED, Attached
from agent_magics.display import html
from agent_magics.display.html import Card, printable
from agent_magics.display.live.attaching import Attaching
from agent_magics.display.live.panel import Controls
from agent_magics.display.live.widgets import WidgetSet
from agent_magics.display.requests import request_card
from agent_magics.display.working_code import is_runnable, to_new_cell
from agent_magics.sandbox.blocks import find_blocks

_MOST_ROWS = 24
_EDITOR = "agent-magics-editor agent-magics-code"


class Streaming(WidgetSet):
    def __init__(self, ids: set[str]) -> None:
        super().__init__(ids)
        self.stopped = threading.Event()
        self._views: list[Any] = []
        stop = self.button("Stop", self.stopped.set, "agent-magics-stop", icon="stop")
        self.controls = Controls(self.column(), self.row([stop]))

    def draw(self, parts: Sequence[str]) -> None:
        """A widget for each part, so that only the parts that changed are sent."""
        self._views += [self.html() for _ in range(len(parts) - len(self._views))]
        for view, part in zip_longest(self._views, parts):
            view.value = part or ""
        self.controls.above.children = self._views


class AnswerBox(WidgetSet):
    """A question with its buttons. Its classes tell the page's script what each button does with typed text."""

    def __init__(
        self,
        ids: set[str],
        question: Question,
        above: Sequence[Card],
        draft: str,
        files: dict[str, Attached],
        *,
        can_add_cell: Callable[[], bool],
        can_start_over: bool,
        is_own_chat: bool,
    ) -> None:
        """`is_own_chat` says that the reply box on screen belongs to the chat that asks."""
        super().__init__(ids)
        self.outcomes: queue.SimpleQueue[Answer | BaseException] = queue.SimpleQueue()
        self._question, about = question, question.about
        self._blocks = find_blocks(about.content or "") if about and not (about.code or question.call) else []
        asked = f"{about.id} {question.call.id if question.call else ''}" if about else new_id()
        self._draft_class = f"agent-magics-draft-{digest(asked)}"
        self._can_add_cell = can_add_cell
        self._editors: list[Any] = []
        self._text: Any = None
        self._attaching: Attaching | None = None
        if not (question.choices or question.is_yes_or_no):
            classes, hint = f"agent-magics-reply {self._draft_class}", "Your reply"
            hint = "To decline with a reason, type it here" if question.call else hint
            self._text = self.text_box(printable(question.prompt), draft, classes, placeholder=hint)
            self._attaching = None if question.call else Attaching(self, files)
        self._editing, self._drawer = self.column(), self.column()
        self._ends = "agent-magics-ends" if is_own_chat else ""
        self.probe = self.row(self._choices())
        """Detects widget support: a front end raises this row's `_view_count` once it has drawn it."""
        steering = self._steering(can_start_over and not question.is_yes_or_no)
        parts = [self._text, self._attaching and self._attaching.shelf, self.probe, self.row(steering), self._drawer]
        self.controls = Controls(
            self.column([*map(self.card, above[:-1]), self._editing, self.html(above[-1].html, "agent-magics-asked")]),
            self.column([*filter(None, parts)], f"agent-magics-question agent-magics-{self._kind(is_own_chat)}"),
        )

    def _kind(self, is_own_chat: bool) -> str:
        """What the page's script may do with text from the reply box."""
        if not self._text:
            return "without-text"
        if self._question.call:
            return "tool-approval"  # new text is a reason to decline, and a draft from before is left alone
        return "takes-early" if is_own_chat and not self._is_approval else "takes-new"

    @property
    def _is_approval(self) -> bool:
        return self._question.empty_means in ("Run code", "Run tool") or self._question.is_yes_or_no

    def _choices(self) -> list[Any]:
        question, acts = self._question, self._is_approval
        buttons = [
            self._choice(printable(name), "info", functools.partial(Answer, str(number), "person"))
            for number, name in enumerate(question.choices, 1)
        ]
        if question.call:
            buttons.append(self._choice("Decline", "", self._refusal, "agent-magics-send agent-magics-sends"))
        elif self._text:
            classes = "agent-magics-send agent-magics-sends agent-magics-send-only"
            buttons.append(self._choice("Send", "" if acts else "primary", self._typed_answer, classes))
        if question.empty_means:
            style = "danger" if question.warning else "success" if acts else ""
            classes = f"agent-magics-sends {self._ends if question.empty_means == 'Finish' else ''}"
            # Like Enter at a prompt: with text in the box it sends that, and approves nothing.
            resume = self._choice(
                question.empty_means, style, lambda: self._typed_answer() or self._approval(), classes
            )
            buttons.insert(0 if acts else len(buttons), resume)
        leave = self._choice(question.exit_means, "", lambda: Answer(EXIT, "person"), f"agent-magics-exit {self._ends}")
        return [*buttons, leave]

    def _choice(self, label: str, style: str, answer: Callable[[], Answer | None], classes: str = "") -> Any:
        def press() -> None:
            if given := answer():
                self.outcomes.put(given)

        return self.button(label, press, f"agent-magics-choice agent-magics-answers {classes}", button_style=style)

    def acknowledge(self) -> None:
        """Tells the page that its text has arrived. Otherwise it puts the text back into the reply box."""
        self.controls.below.add_class("agent-magics-taken")

    def _steering(self, can_start_over: bool) -> list[Any]:
        question = self._question
        edits, answers = "agent-magics-edit", "agent-magics-answers"
        offers = [
            ("Edit code", self._edit, edits, question.can_edit_code and self._blocks),
            ("Edit arguments", self._edit_arguments, edits, question.call and question.can_edit_code),
            ("Retry", lambda: self.outcomes.put(RetryAsked()), answers, question.can_retry),
            ("Show prompt", self._toggle_prompt, "", question.about and question.about.reply),
            ("To cell", self._to_cell, "", self._can_add_cell() and any(map(is_runnable, self._blocks))),
            ("Start over", lambda: self.outcomes.put(StartOver()), answers, can_start_over),
        ]
        buttons = [self.quiet_button(label, action, classes) for label, action, classes, applies in offers if applies]
        return [*([self._attaching.button] if self._attaching else []), *buttons]

    def _edit(self) -> None:
        if not self._editors:
            for number, block in enumerate(self._blocks, 1):
                classes = f"{_EDITOR} {self._draft_class}-{number}"
                rows = min(block.code.count("\n") + 2, _MOST_ROWS)
                self._editors.append(self.text_box(f"Code block {number}", block.code, classes, rows))
            self._editing.children = [self.html(html.quiet("Run code will run what stands here.")), *self._editors]

    def _edit_arguments(self) -> None:
        assert self._question.call
        if not self._editors:
            text = _laid_out(self._question.call.arguments)
            rows, classes = min(text.count("\n") + 2, _MOST_ROWS), f"{_EDITOR} {self._draft_class}-arguments"
            self._editors.append(self.text_box("Arguments", text, classes, rows))
            self._editing.children = [self.html(html.quiet("Run tool will use these arguments.")), *self._editors]

    def _toggle_prompt(self) -> None:
        about, is_open = (
            self._question.about,
            self._drawer.children and "prompt" in self._drawer.children[0]._dom_classes,
        )
        assert about and about.reply
        self._drawer.children = () if is_open else (self.html(request_card(about.reply).html, "prompt"),)

    def _to_cell(self) -> None:
        if self._can_add_cell():
            to_new_cell(find_blocks(self.edited_code) or self._blocks)
            note = "The code will be in a new cell below when this cell ends."
        else:
            note = "A page that was reloaded can't be given a new cell. Copy the code from its card."
        self._drawer.children = (self.html(html.quiet(note)),)

    def _typed_answer(self) -> Answer | None:
        if self._question.call:
            return self._refusal() if self.typed else None
        answer = Answer(
            self.typed, "person", attached=self._attaching.attached if self._attaching else NOTHING_ATTACHED
        )
        return answer if answer.is_message else None

    def _refusal(self) -> Answer:
        """The answer for Decline, with any typed text as the reason. It never approves, whatever was typed."""
        return Answer(f"{DECLINE}: {self.typed}" if self.typed else DECLINE, "person")

    def _approval(self) -> Answer | None:
        if problem := self._problem_with_edit():
            self._drawer.children = (self.html(html.quiet(problem, html.AMBER), "agent-magics-problem"),)
            return None
        return Answer("", "person", self.edited_code)

    def _problem_with_edit(self) -> str:
        if self._editors and not any(editor.value.strip() for editor in self._editors):
            return "There is nothing left to run."
        try:
            decode_arguments(self.edited_code if self._question.call else "")
        except ValueError as error:
            return f"The arguments must be one JSON object, and {error}."
        return ""

    @property
    def typed(self) -> str:
        """What is in the box, unless it is blank."""
        return str(self._text.value) if self._text and self._text.value.strip() else ""

    @property
    def edited_code(self) -> str:
        """All of the blocks with their fences, or the call's arguments, if the person has changed any."""
        if call := self._question.call:
            return next((one.value for one in self._editors if one.value != _laid_out(call.arguments)), "")
        edits = list(zip(self._blocks, (editor.value for editor in self._editors), strict=False))
        is_changed = any(block.code != code for block, code in edits)
        return "\n".join(fenced(code, block.language) for block, code in edits if is_changed and code.strip())


def _laid_out(arguments: str) -> str:
    try:
        return json.dumps(decode_arguments(arguments), indent=2, ensure_ascii=False)
    except ValueError:
        return arguments
