"""Figures and tables for people to look at."""

import io
import sys
from typing import Any

from componentize_py_types import Err
from wit_world.imports import outputs

# As a notebook's are, by the methods that IPython looks for.
_IMAGES = {"_repr_png_": "image/png", "_repr_jpeg_": "image/jpeg"}
# A longer or wider table loses its middle, as it does when pandas prints it.
_MAX_ROWS, _MAX_COLUMNS = 60, 40


def display(*values: object) -> None:
    """Shows each figure, image or table to whoever runs the session. Anything else is printed."""
    for value in values:
        if not (show_picture(value) or _show_table(value)):
            print(value if isinstance(value, str) else repr(value))


def show_picture(value: Any) -> bool:
    """Says whether it is one. Axes and seaborn's grids stand for their figure."""
    if isinstance(value, type):
        return False
    if figure := _figure_of(value):
        saved = io.BytesIO()
        figure.savefig(saved, format="png", bbox_inches="tight")
        _show("image/png", saved.getvalue())
        return True
    for name, mime in _IMAGES.items():
        method = getattr(type(value), name, None)
        data = method and method(value)
        if isinstance(data := data[0] if isinstance(data, tuple) else data, bytes):
            _show(mime, data)
            return True
    return False


def _figure_of(value: Any) -> Any:
    figures = sys.modules.get("matplotlib.figure")
    if figures is None or not type(value).__module__.startswith(("matplotlib.", "mpl_toolkits.", "seaborn.")):
        return None
    figure = getattr(value, "figure", None)
    is_whole = value is figure or hasattr(value, "savefig") or hasattr(value, "get_xaxis")
    return figure.get_figure(root=True) if is_whole and isinstance(figure, figures.FigureBase) else None


def _show_table(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.DataFrame | pandas.Series):
        return False
    table = pandas.DataFrame(value)
    for axis, most in enumerate((_MAX_ROWS, _MAX_COLUMNS)):
        if (length := table.shape[axis]) > most:
            # One from the middle stays, for the mark.
            table = table.take([*range(most // 2 + 1), *range(length - most // 2, length)], axis)
            labels = [*table.axes[axis]]
            labels[most // 2] = ("…",) * len(labels[0]) if table.axes[axis].nlevels > 1 else "…"
            table = table.astype(object).set_axis(
                pandas.Index(labels).set_names(table.axes[axis].names), axis=axis
            )
            table.iloc(axis=axis)[most // 2] = "…"
    _show("text/csv", table.to_csv(lineterminator="\n").encode(errors="replace"))
    return True


def _show(mime: str, data: bytes) -> None:
    try:
        outputs.show(mime, data)
    except Err as refusal:
        raise ValueError(f"it cannot be displayed: {refusal.value}") from None
