"""A quotation keeps what gives it its meaning, from the served document to the report."""

import pytest

from runs.agents.research.report import write_report
from runs.engine import start
from tests.runs.providers.test_web_documents import pdf
from tests.runs.providers.test_web_server import answer, serving
from tests.support.inline import finish

PROSE = "".join(
    f"<p>Ferry number {n} crosses the sound all year, in any weather that the pilot allows.</p>"
    for n in range(6)
)


def extracts(question, body, content_type="text/html"):
    body = body.encode() if isinstance(body, str) else body
    with serving({"/": answer(body, Content_Type=content_type)}) as site:
        report = write_report(question, [site.fetch(outline=True)])
    return report.split("best match first.\n\n")[1].split("\n\n## Sources")[0].split("\n\n")


@pytest.mark.parametrize("around", ["<main>{}</main>", "<div class='content'>{}</div>"])
def test_a_definition_beats_a_passage_that_only_mentions_its_term(around):
    article = f"""<h1>Options<a href="#options">¶</a></h1>{PROSE}<dl>
        <dt><code>max_cars</code> (integer)</dt><dd><p>How many may board. Usually 40.</p></dd>
        <dt>spare_lanes</dt><dd><p>For medics.</p><p>The default is two, below max_cars.</p></dd>
        </dl>"""
    page = f"<body><div class='sidebar'><a href='/'>max_cars</a></div>{around.format(article)}"
    found = extracts("What is the default for max_cars?", page)
    assert found[:2] == [
        "Under Options › max_cars (integer)",
        '> "How many may board. Usually 40." [1]',
    ]
    assert found[found.index('> "The default is two, below max_cars." [1]') - 1].endswith("lanes")
    assert '> "max_cars" [1]' not in found


@pytest.mark.parametrize(
    ("body", "context", "quoted"),
    [
        (
            "<table><caption>Times</caption><tr><th>Day<th>Sailings"
            "<tr><td>Sunday<td><ul><li>09:15<li>17:45</ul></table>",
            "Under Ferries › Times · Columns: Day | Sailings",
            "Sunday | 09:15 17:45",
        ),
        (
            "<table><tr><th>Port<th>Day<th>Fare<tr><td rowspan=2>Oban<td>Friday<td>8"
            "<tr><td>Sunday<td>9</table>",
            "Under Ferries · Columns: Port | Day | Fare",
            "Oban | Sunday | 9",
        ),
        (
            "<table><tr><td><th colspan=2>Fare<tr><td><th>Car<th>Van"
            "<tr><th>Sunday<td><td>9</table>",
            "Under Ferries · Columns: | Fare / | Car | Van",
            "Sunday | | 9",
        ),
        (
            "<table><tr><th>Day<th>Fare<tr><td>Friday<td>8</table><p>Sunday is free.",
            "Under Ferries",
            "Sunday is free.",
        ),
        (
            "<h2>Summer</h2><h3>July</h3><p>Daily.<h2>Winter</h2><p>Not on Sunday.",
            "Under Ferries › Winter",
            "Not on Sunday.",
        ),
        (
            "<h2>Winter</h2><div><h2>Note</h2><p>Dogs must be kept on a lead.</div><p>No Sunday.",
            "Under Ferries › Winter",
            "No Sunday.",
        ),
        (
            "<div><h2>Summer</h2>[edit]</div><p>All.<div><h2>Winter</h2>[edit]</div><p>No Sunday.",
            "Under Ferries › Winter",
            "No Sunday.",
        ),
        (
            "<dl><dt>Friday<dd>Twice.<dt>Sunday</dt><dt>Holidays<dd>Once.</dl>",
            "Under Ferries › Sunday › Holidays",
            "Once.",
        ),
        (
            "<details><summary>On Sunday?</summary>Only at noon.</details>",
            "Under Ferries › On Sunday?",
            "Only at noon.",
        ),
        (
            "<table><tr><td><h2>Winter</h2><p>Rough seas are common.<p>No Sunday.<td>Map</table>",
            "Under Ferries › Winter",
            "No Sunday.",
        ),
        (
            "<h2>&lt;b&gt; [a](b) *c*&#27;</h2><p>No Sunday.",
            r"Under Ferries › \<b\> \[a\](b) \*c\*",
            "No Sunday.",
        ),
    ],
    ids=range(11),
)
def test_a_passage_is_shown_under_its_own_labels(body, context, quoted):
    page = f"<article><h1>Ferries</h1>{PROSE}{body}</article>"
    assert extracts("Sunday", page)[:2] == [context, f'> "{quoted}" [1]']


@pytest.mark.parametrize(
    "aside",
    ["<p hidden>", "<p style='display: none'>", "<div id=comments>", "<div role=navigation>"],
)
def test_what_is_hidden_or_beside_the_article_is_not_quoted(aside):
    page = f"<div hidden><main><h1>Ferries</h1>{PROSE}<p>No Sunday.</p>{aside}Sunday is free."
    assert extracts("Sunday", page) == ["Under Ferries", '> "No Sunday." [1]']


def test_the_rest_of_a_long_row_keeps_its_first_cell():
    page = f"<table><tr><th>Port<th>Notes<tr><td>Oban<td>{'It is busy. ' * 99}Shut on Sunday."
    assert extracts("Sunday", page)[0] == "Under Oban · Columns: Port | Notes"


def test_the_same_words_under_two_terms_are_two_passages():
    page = "<dl><dt>horn<dd>It is on.<dt>radar<dd>It is on.</dl>"
    assert extracts("radar", page) == ["Under radar", '> "It is on." [1]']


def test_markdown_and_csv_keep_their_headings_and_headers():
    text = "# Fares\n\n```\n# no heading\n```\n\nDay | Fare\n--|--\nSunday | 9\n"
    assert extracts("Sunday", text, "text/markdown") == [
        r"Under \# Fares · Columns: Day | Fare",
        '> "Sunday | 9" [1]',
    ]
    assert extracts("Sunday", f"# Fares\n\nNo Sunday.\n\n{'a' * 200_000}", "text/markdown") == [
        '> "No Sunday." [1]'
    ]
    text = "day,fare\r\nfriday,8\r\nsunday,9\r\n"
    assert extracts("Sunday", text, "text/csv") == ["Columns: day,fare", '> "sunday,9" [1]']


@pytest.mark.parametrize(
    ("above", "header", "row"),
    [
        ('"Fares, in pounds",\n,\n', "day,fare", "sunday,9"),
        ("# Exported: 2022-09-09\n\n", "day,fare", "sunday,9"),
        ("sep=;\n", "day;fare", "sunday;9"),
        ("", ",fare", "sunday,9"),
        ("", "day", '"sunday, early"'),
    ],
)
def test_the_header_of_a_csv_file_is_found_beneath_any_title(above, header, row):
    found = extracts("Sunday", f"{above}{header}\n{row}\n", "text/csv")
    assert found == [f"Columns: {header}", f'> "{row}" [1]']


def test_a_run_quotes_a_pdf_with_its_page_and_blank_pages_count(database, settings):
    settings.CHECKPOINTS_FETCH_ALLOW = ["127.0.0.1"]
    with serving({"/": answer(pdf("", "Daily in July", "", "never on Sunday."))}) as site:
        run = finish(start("research", input={"question": "Sundays?", "sources": [site.url]}))
    assert 'On page 4\n\n> "never on Sunday." [1]' in run.result["report"]
