"""Tables whose cells can do nothing to a terminal, and that print a thousand rows at once."""

from typing import Any

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.table import Column, Table
from rich.text import Text

from tidewheel.cli.common import harmless

_GAP = 2


class Listing(Table):
    def __init__(self, *headers: str) -> None:
        columns = (Column(header, overflow="fold") for header in headers)
        super().__init__(*columns, box=None, pad_edge=False, header_style="bold")

    def add_row(self, *cells: Any, **settings: Any) -> None:
        super().add_row(*(harmless(cell) if isinstance(cell, str) else cell for cell in cells), **settings)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Rich takes half a millisecond to lay out a row, which is needed only where cells must wrap."""
        columns = [[Text(str(column.header), "bold"), *column.cells] for column in self.columns]
        widths = [max(cell_len(str(cell)) for cell in cells) for cells in columns]
        plain = all(str(cell).isprintable() for cells in columns for cell in cells)
        if not plain or sum(widths) + _GAP * (len(widths) - 1) > options.max_width:
            yield from super().__rich_console__(console, options)
            return
        for row in zip(*columns, strict=True):
            owed, line = 0, ""
            for cell, column, width in zip(row, self.columns, widths, strict=True):
                spare = width - cell_len(text := str(cell))
                before = spare if column.justify == "right" else 0
                if text:
                    line += " " * (owed + before)
                    if isinstance(cell, Text):
                        yield from (Segment(line), Segment(text, console.get_style(cell.style)))
                    line = "" if isinstance(cell, Text) else line + text
                    owed = -before
                owed += spare + _GAP
            yield Segment(line + "\n")
