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
    """Drawn straight from a table's rows, such a chart looks right, but shows each label's largest value."""
    series = (container for container in axes.containers if isinstance(container, BarContainer))
    corners = ([bar.get_xy() for bar in bars if bar.get_height() > 0 and bar.get_width() > 0] for bars in series)
    return any(len(set(one)) < len(one) for one in corners)


def show_figure(figure: Any, *, is_left_over: bool = False) -> None:
    """Only the block's own process has `showing`. A process that it starts just leaves the file."""
    if any(map(_has_hidden_bars, figure.axes)):
        print("[sandbox] Some bars hide others, since several rows have the same label. Group the rows first.")
    path = getattr(figure.canvas, "saved_as", "")
    if figure.axes and not (path and is_left_over):
        if not path:
            paths = (os.path.join(_work_dir(), f"figure-{number}.png") for number in itertools.count(1))
            figure.savefig(path := next(path for path in paths if not os.path.lexists(path)), bbox_inches="tight")
        if showing := sys.modules.get("agent_magics.sandbox.worker.showing"):
            line = showing.figure_line("a figure", figure.axes[0].get_title())
            showing.show(line, showing.MADE_FILE, os.path.relpath(path, _work_dir()).replace(os.sep, "/"))
    Gcf.destroy_fig(figure)


def show_left_overs() -> None:
    """At a block's end, as a notebook does. One that the code only saved is among its files already."""
    for manager in Gcf.get_all_fig_managers():
        show_figure(manager.canvas.figure, is_left_over=True)


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        show_figure(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        for manager in Gcf.get_all_fig_managers():
            manager.show()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
    saved_as = ""
    """A figure that the code saved as a picture is in the chat already, and needs no twin."""

    def print_figure(self, filename: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(filename, str | os.PathLike):
            path = os.path.abspath(filename)
            if path.startswith(_work_dir()) and path.endswith((".png", ".jpg", ".jpeg")):
                self.saved_as = path
        return super().print_figure(filename, *args, **kwargs)
