"""Finds merged cells and hidden rows, which make a sheet read otherwise than it looks."""

import re

MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}(\d{1,7}))["']""")
HIDDEN = re.compile(rb"""hidden=["'](?:1|true)["']""")
# The opening tag of a row that has cells.
ROW = re.compile(rb"""<(?:\w+:)?row\s(?:[^<>]*?\s)?r=["'](\d{1,7})["'][^<>]*(?<!/)>(?!\s*</)""")
LONGEST_TAG = 1000


class Marks:
    """It keeps the lowest of each, since those in the titles and the header do no harm."""

    def __init__(self) -> None:
        self.merged, self.hidden = (0, ""), 0

    def look_in(self, xml: bytes) -> None:
        """Takes a piece of the sheet. Pieces may overlap."""
        for cells, row in MERGED.findall(xml):
            self.merged = max(self.merged, (int(row), cells.decode()))
        for found in HIDDEN.finditer(xml):
            start = xml.rfind(b"<", max(found.start() - LONGEST_TAG, 0), found.start())
            if start >= 0 and (tag := ROW.match(xml, start, found.end() + LONGEST_TAG)):
                self.hidden = max(self.hidden, int(tag[1]))

    def cautions(self, header_row: int) -> list[str]:
        (row, cells), said = self.merged, []
        if row > header_row:
            said.append(
                f"has merged cells, such as {cells}. Only the first of them has the value, and "
                "the rest are read as empty. To repeat the value, unmerge and fill them"
            )
        if self.hidden > header_row:
            said.append(
                f"has hidden rows, such as row {self.hidden:,}. They are read like any other. "
                "To leave them out, delete them"
            )
        return said
