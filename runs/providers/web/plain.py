"""The outlines of Markdown and CSV files, whose text is kept as it was written."""

from runs.providers.web.outline import Kind, Mark, write_outline

# The parser can take over 400 bytes for each character, so a longer file is read as plain text.
MAX_MARKDOWN = 200_000


def outline_of_csv(text: str) -> str:
    lines = text.count("\n") + 1
    return write_outline([Mark(Kind.COLUMNS, lines), *[Mark(Kind.ROW)] * (lines - 1)])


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
