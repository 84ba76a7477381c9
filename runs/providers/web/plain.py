"""The outlines of Markdown and CSV files, whose text is kept as it was written."""

import re

from runs.providers.web.outline import Kind, Mark, write_outline

# The parser can take over 400 bytes for each character, so a longer file is read as plain text.
MAX_MARKDOWN = 200_000

# A title, a comment or Excel's "sep=" line fills no cell but its first.
_NOT_A_HEADER = re.compile(r'(?:"[^"]*"|[^,;|\t]*+)[,;|\s]*')
_MOST_ABOVE_HEADER = 10


def outline_of_csv(text: str) -> str:
    marks = [Mark(Kind.ROW)] * (text.count("\n") + 1)
    top = text.split("\n", _MOST_ABOVE_HEADER + 1)[: _MOST_ABOVE_HEADER + 1]
    header = next((at for at, line in enumerate(top) if not _NOT_A_HEADER.fullmatch(line)), 0)
    marks[: header + 1] = [*[Mark(Kind.PARAGRAPH)] * header, Mark(Kind.COLUMNS, len(marks))]
    return write_outline(marks)


def outline_of_markdown(text: str) -> str:
    if len(text) > MAX_MARKDOWN:
        return ""
    from markdown_it import MarkdownIt

    marks = [Mark(Kind.WRAPPED)] * (text.count("\n") + 1)
    for token in MarkdownIt().enable("table").disable("inline").parse(text):
        first, end = token.map or (0, 0)
        if token.type == "heading_open":
            marks[first] = Mark(Kind.HEADING, len(marks), rank=int(token.tag[1]))
        elif token.type == "table_open":
            marks[first] = Mark(Kind.COLUMNS, end, rank=7)
            marks[first + 1 : end] = [Mark(Kind.ROW)] * (end - first - 1)
    return write_outline(marks)
