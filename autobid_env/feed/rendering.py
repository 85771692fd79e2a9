"""Render a visit's screens as an image."""

from collections.abc import Sequence

from autobid_env.base.plots import render_pixels
from autobid_env.base.types import Columns
from autobid_env.utils.types import Array

_QUEUE_COLORS = "#dce6f2", "#f7c873"


def make_captions(history: Sequence[Columns], patterns: Array) -> list[list[str]]:
    """Return each screen's slot labels: N1, N2, ... for organic items and A1, A2, ... for ads."""
    screen_labels, item_counts = [], [0, 0]
    for readings in history:
        labels = []
        for slot_index, queue in enumerate(patterns[readings["action"].item()].tolist()):
            item_counts[queue] += 1
            event = " order" if readings["orders"].item() else " click"
            suffix = event if slot_index == readings["clicked_slot"].item() else ""
            labels.append(f"{'NA'[queue]}{item_counts[queue]}{suffix}")
        screen_labels.append(labels)
    return screen_labels


def render_screens(history: Sequence[Columns], patterns: Array, screen_count: int) -> Array:
    """Return an RGB image with one column of slots for each screen in `history`."""
    from matplotlib.figure import Figure

    slot_count = patterns.shape[1]
    figure = Figure(figsize=(1.28 * screen_count + 0.32, 3.2), dpi=100)
    axes = figure.add_axes((0.02, 0.1, 0.96, 0.88), frameon=False)
    for screen_index, labels in enumerate(make_captions(history, patterns)):
        colors = [_QUEUE_COLORS[label.startswith("A")] for label in labels]
        bars = axes.barh(range(slot_count), 0.9, 0.9, screen_index - 0.45, color=colors)
        axes.bar_label(bars, labels, label_type="center")
    axes.set_xticks(
        range(screen_count), [f"screen {screen_index + 1}" for screen_index in range(screen_count)]
    )
    axes.set(xlim=(-0.5, screen_count - 0.5), ylim=(slot_count - 0.5, -0.5), yticks=[])
    return render_pixels(figure)
