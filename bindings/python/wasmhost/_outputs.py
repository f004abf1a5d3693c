"""The figures and tables that a guest has displayed, and how a notebook shows them."""

from __future__ import annotations

import base64
import csv
import html
import importlib
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Output:
    """`mime` is `image/png`, `image/jpeg`, or `text/csv` for a table. The guest chose `data`."""

    mime: str
    data: bytes

    @property
    def is_image(self) -> bool:
        return self.mime.startswith("image/")

    def __repr__(self) -> str:
        return f"Output({self.mime}, {len(self.data)} bytes)"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if self.is_image:
            return {self.mime: base64.b64encode(self.data).decode()}
        try:
            rows = list(csv.reader(io.StringIO(self.data.decode(), newline="")))
        except csv.Error:
            rows = [[self.data.decode()]]
        # Both classes keep a notebook from reading dollar signs as TeX.
        lines = (f"<tr>{''.join(f'<td>{html.escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
        return {"text/html": f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'}


def read_outputs(listed: Iterable[Mapping[str, str]]) -> tuple[Output, ...]:
    def read(mime: str, data: str) -> Output:
        return Output(mime, base64.b64decode(data) if mime.startswith("image/") else data.encode())

    return tuple(read(**each) for each in listed)


def show_in_notebook(owner: object, outputs: Sequence[Output]) -> None:
    """Only IPython calls for this, so it is installed."""
    display = importlib.import_module("IPython.display").display
    display({"text/plain": repr(owner)}, raw=True)
    display(*outputs)
