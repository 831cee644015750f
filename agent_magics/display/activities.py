"""Work under way, as HTML: a reply that is being written, a block that prints, a download."""

from __future__ import annotations

from collections.abc import Sequence

from agent_magics.core.events import Activity
from agent_magics.display import html, words
from agent_magics.display.html import GREY, Card
from agent_magics.display.markdown import rendering
from agent_magics.display.markdown.pieces import Pieces

_PRINTED_LINES, _PRINTED_CHARS = 15, 2000


class Activities:
    """Draws the work in parts, of which only the last few change. That keeps the traffic linear."""

    def __init__(self) -> None:
        self._pieces: dict[Activity, Pieces] = {}
        self._rendered: dict[str, str] = {}

    def parts(self, activities: Sequence[Activity], *, is_whole: bool = True) -> list[str]:
        """Of several replies at once, or unless `is_whole`, only the ends are drawn."""
        self._pieces = {activity: self._pieces.get(activity) or Pieces() for activity in activities}
        is_whole = is_whole and sum(bool(activity.pieces) for activity in activities) < 2
        earlier, self._rendered, parts = self._rendered, {}, []
        for activity in activities:
            status, said = words.so_far(activity)
            pieces = self._pieces[activity].of(said)
            pieces = pieces if is_whole or len(pieces) < 3 else ["…", *pieces[-2:]]
            self._rendered |= {piece: earlier.get(piece) or rendering.render(piece) for piece in pieces}
            inner = [_status(activity, status), *(self._rendered[piece] for piece in pieces), ""]
            parts += html.framed_parts(inner, html.colour(activity.speaker) if activity.speaker else GREY)
        return parts

    def card(self, activities: Sequence[Activity]) -> Card:
        statuses = "\n".join(words.so_far(activity)[0] for activity in activities)
        return Card("".join(self.parts(activities, is_whole=False)), statuses)


def _status(activity: Activity, status: str) -> str:
    inner = f"<div>{html.quiet(f'{status} …')}</div>"
    if activity.progress:
        share = 100 * activity.progress[0] / max(activity.progress[1], 1)
        bar = f'<div style="height:6px;width:{share:.1f}%;border-radius:3px;background-color:#3d86e8"></div>'
        inner += f'<div style="margin:4px 0;border-radius:3px;background-color:{html.TINT}">{bar}</div>'
    if printed := activity.printed.rstrip("\n"):
        end = "\n".join(printed[-_PRINTED_CHARS:].split("\n")[-_PRINTED_LINES:])
        inner += html.pre(end if end == printed else f"…\n{end}", wraps=False)
    return inner
