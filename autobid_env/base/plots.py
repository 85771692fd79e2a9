"""Plots of an episode's time series."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from autobid_env.base.metrics import Metric, Panel
from autobid_env.base.types import Columns
from autobid_env.utils.numeric import divide_or_nan
from autobid_env.utils.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_COLUMNS = 4


def draw_panel(
    axes: Axes, panel: Panel, series: Mapping[str, Array], reference: Array | None
) -> None:
    """Draw each of `series`, and the panel's `reference` line, with one point per step."""
    for index, values in enumerate(series.values()):
        marker = ".xs^v"[index // 10 % 5]  # the color cycle repeats after ten lines
        axes.plot(np.arange(1, len(values) + 1), values, marker=marker, markersize=3)
    if panel.guide and reference is not None:
        (line,) = axes.plot(np.arange(1, len(reference) + 1), reference, "--", color="grey")
        legend = axes.legend([line], [panel.guide.label], frameon=False)
        legend.get_texts()[0].set_parse_math(False)
    axes.set_title(panel.line.label, parse_math=False)  # a user's name may contain dollar signs
    axes.set_ylim(1.1 * min(0, axes.dataLim.y0), 1.1 * max(0, axes.get_ylim()[1]))
    axes.grid(alpha=0.3)


def render_frame(panels: Sequence[Panel], history: Sequence[Columns], step_count: int) -> Array:
    """Return an RGB image of one seat's readings in `history`."""
    from matplotlib.figure import Figure

    def compute_series(metric: Metric) -> Array:
        return np.array([divide_or_nan(*metric.parts(readings)) for readings in history]).ravel()

    column_count, row_count = min(len(panels), _MAX_COLUMNS), -(-len(panels) // _MAX_COLUMNS)
    figure = Figure(figsize=(3.2 * column_count, 3.2 * row_count), dpi=100)
    bottom, top = 0.15 / row_count, 1 - 0.12 / row_count
    figure.subplots_adjust(left=0.05, right=0.99, bottom=bottom, top=top, wspace=0.25, hspace=0.37)
    for index, panel in enumerate(panels):
        axes = figure.add_subplot(row_count, column_count, index + 1)
        reference = panel.guide and compute_series(panel.guide)
        draw_panel(axes, panel, {"": compute_series(panel.line)}, reference)
        axes.set(xlim=(0, step_count), xlabel="tick")
    return render_pixels(figure)


def render_pixels(figure: Figure) -> Array:
    """Return `figure` as an RGB array of shape (height, width, 3)."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()  # type: ignore[no-untyped-call]
    return np.array(canvas.buffer_rgba())[..., :3].copy()  # type: ignore[no-untyped-call]
