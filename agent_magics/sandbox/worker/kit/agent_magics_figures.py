"""A matplotlib backend: `plt.show()` saves each figure in the work dir, where the chat finds it."""

from __future__ import annotations

import itertools
import os
import sys
from typing import Any

from matplotlib._pylab_helpers import Gcf
from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.container import BarContainer

__all__ = ["FigureCanvas", "FigureManager", "Gcf"]


def _work_dir() -> str:
    return os.environ.get("AGENT_MAGICS_FIGURES", ".")


def _has_hidden_bars(axes: Any) -> bool:
    """Whether bars cover each other. Drawn from ungrouped rows, a chart looks right but shows each label's maximum."""
    series = (container for container in axes.containers if isinstance(container, BarContainer))
    corners = ([bar.get_xy() for bar in bars if bar.get_height() > 0 and bar.get_width() > 0] for bars in series)
    return any(len(set(one)) < len(one) for one in corners)


def show_figure(figure: Any) -> None:
    """Saves a figure and displays it. A subprocess of the block has no `showing`, so it only saves the file."""
    _warn_of_faults(figure)
    if not figure.axes:
        return
    if not (path := getattr(figure.canvas, "saved_as", "")):
        paths = (os.path.join(_work_dir(), f"figure-{number}.png") for number in itertools.count(1))
        figure.savefig(path := next(path for path in paths if not os.path.lexists(path)), bbox_inches="tight")
    figure.canvas.saved_as, figure.canvas.is_in_chat = "", True  # it may be changed, and shown again
    if showing := sys.modules.get("agent_magics.sandbox.worker.showing"):
        line = showing.figure_line("a figure", figure.axes[0].get_title())
        showing.show(line, showing.MADE_FILE, os.path.relpath(path, _work_dir()).replace(os.sep, "/"))


def _warn_of_faults(figure: Any) -> None:
    if any(map(_has_hidden_bars, figure.axes)):
        print("[sandbox] Some bars hide others, since several rows have the same label. Group the rows first.")
    if figure.axes and not any(axes.has_data() or axes.texts or axes.tables or axes.artists for axes in figure.axes):
        print("[sandbox] This chart is empty. Send all of its code, with the lines that draw.")


def show_left_overs() -> None:
    """Shows the figures still open at a block's end, as a notebook does."""
    for manager in Gcf.get_all_fig_managers():
        is_in_chat = getattr(manager.canvas, "is_in_chat", False)
        (_warn_of_faults if is_in_chat else show_figure)(manager.canvas.figure)
    Gcf.destroy_all()


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        show_figure(self.canvas.figure)
        Gcf.destroy(self)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        for manager in Gcf.get_all_fig_managers():
            manager.show()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
    saved_as, is_in_chat = "", False
    """Set when the code saves the figure itself. That file is in the chat already, so no second copy is saved."""

    def print_figure(self, filename: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(filename, str | os.PathLike):
            path = os.path.abspath(filename)
            if path.startswith(_work_dir()) and path.endswith((".png", ".jpg", ".jpeg")):
                self.saved_as, self.is_in_chat = path, True
        return super().print_figure(filename, *args, **kwargs)
