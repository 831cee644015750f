"""What a reloaded page has missed, and how that gets back into the notebook.

Such a page hears nothing of the cells that were running or queued, except through widgets. Only a new run of a cell
can give that cell outputs again. So the page's script runs the chat's cell, and this one run shows the chat again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from agent_magics.display import frontend, html
from agent_magics.display.live.panel import Panel

_QUIET_SECONDS = 0.4
_SECONDS_FOR_OTHER_TABS = 2
"""Each tab that shows the notebook runs the cell, and none of those runs may be a real one."""
_OFFER = "The page was reloaded during this chat, so the notebook can't save all of it yet."
_READY = "Run this cell. That will only put the chat into its outputs, and will run no code."
_AGAIN = f"__import__('importlib').import_module('{__name__}').Missed.latest.show_again()\n"


class Repeatable(Protocol):
    def show_again(self) -> None: ...


class Missed:
    """The cells that a page had sent to the kernel before it was reloaded. All are shown in the first one's panel."""

    latest: ClassVar[Missed | None] = None

    def __init__(self, panel: Panel) -> None:
        self._panel, self._cell = panel, frontend.cell_id()
        self._page: str | None = frontend.page_id()
        self._transcripts: list[Repeatable] = []
        self._running = 0

    @classmethod
    def of_this_page(cls) -> Missed | None:
        """None unless the running cell was queued by a page that has since been reloaded."""
        return cls.latest if cls.latest and cls.latest._page == frontend.page_id() else None

    @classmethod
    def add(cls, transcript: Repeatable, panel: Panel) -> Missed:
        missed = cls.latest = cls.of_this_page() or cls(panel)
        missed._transcripts.append(transcript)
        missed._running += 1
        if panel is not missed._panel:
            missed._panel.show_for_now(None)
            missed._panel.add_widget(panel.box)
        return missed

    def end_of_cell(self) -> None:
        self._running -= 1
        if self._cell:
            self._offer_when_quiet(None)

    def _offer_when_quiet(self, count: int | None) -> None:
        """Waits for the queued cells, which may have chats too."""
        if count != (now := frontend.shell().execution_count) or frontend.is_busy():
            frontend.kernel().io_loop.call_later(_QUIET_SECONDS, self._offer_when_quiet, now)
        elif not self._running:
            self._page = None  # if it sends another cell, it is alive, and only a second tab was opened
            button = self._panel.button("Keep it in this cell", self._get_ready, "agent-magics-keep")
            self._panel.show_for_now(self._row(_OFFER, [button]))

    def _row(self, note: str, buttons: Sequence[Any] = (), classes: str = "") -> Any:
        return self._panel.row([self._panel.html(html.quiet(f"{note}\xa0", html.AMBER)), *buttons], classes)

    def _get_ready(self) -> None:
        if self._instead_of_cell not in (transformers := frontend.shell().input_transformers_cleanup):
            transformers.insert(0, self._instead_of_cell)
            self._panel.show_for_now(self._row(_READY, classes="agent-magics-ready-to-keep"))

    def _instead_of_cell(self, lines: list[str]) -> list[str]:
        if frontend.cell_id() != self._cell:
            return lines
        Missed.latest = self
        frontend.kernel().io_loop.call_later(_SECONDS_FOR_OTHER_TABS, self._let_cell_run)
        return [_AGAIN]

    def _let_cell_run(self) -> None:
        if self._instead_of_cell in (transformers := frontend.shell().input_transformers_cleanup):
            transformers.remove(self._instead_of_cell)

    def show_again(self) -> None:
        for transcript in self._transcripts:
            transcript.show_again()
