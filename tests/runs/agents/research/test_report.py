import pytest

from runs.agents.research.passages import MAX_PASSAGE
from runs.agents.research.ranking import MAX_EXTRACTS
from runs.agents.research.report import write_report


def source(text, title="Notes", url="https://example.com/notes"):
    return {"url": url, "title": title, "text": text}


def extracts(question, *texts):
    report = write_report(question, [source(text) for text in texts])
    return [line[2:] for line in report.splitlines() if line.startswith("> ")]


def test_the_whole_report():
    sources = [
        source("Tea is brewed hot.\nThe log is kept on a separate disk after each step."),
        {"url": "https://example.com/old", "error": "the server answered 404 Not Found"},
        source("The log is replayed.", "1. Recovery", "https://example.com/a_b"),
    ]
    assert write_report("When is the log replayed?", sources).split("\n\n") == [
        "# When is the log replayed?",
        "## Extracts",
        "Quoted from the sources, best match first.",
        '> "The log is replayed." [3]',
        '> "The log is kept on a separate disk after each step." [1]',
        "## Sources",
        "Read 2 of 3.",
        '1. "Notes" <https://example.com/notes>',
        "2. Not read: <https://example.com/old> (the server answered 404 Not Found)",
        '3. "1. Recovery" <https://example.com/a_b>\n',
    ]


def test_it_says_when_nothing_matches():
    assert "No passage in the sources" in write_report("What is a log?", [source("What is tea?")])


def test_a_sentence_beats_its_heading():
    assert extracts("retry", "Retries\nA step is retried twice.")[0].startswith('"A step')


def test_wrapped_lines_are_one_passage():
    assert extracts("log", "The log is\nreplayed.\n\nTea.") == ['"The log is replayed." [1]']


def test_a_shared_passage_is_quoted_once():
    assert extracts("log", "Keep the log.", "Keep the log.") == ['"Keep the log." [1]']


def test_text_without_spaces_is_matched():
    assert extracts("日志是什么", "茶很好喝。\n日志记录每一步。") == ['"日志记录每一步。" [1]']


def test_a_long_paragraph_is_cut_at_sentences():
    found = extracts("log", " ".join(f"Entry {n} is in the log." for n in range(2000)))
    assert len(found) == MAX_EXTRACTS
    for extract in found:
        assert extract.startswith('"Entry')
        assert extract.endswith('log." [1]')
        assert len(extract) <= MAX_PASSAGE + len('"" [1]')


@pytest.mark.parametrize(
    ("fetched", "written"),
    [
        ("![a](b.png)", r"!\[a\](b.png)"),
        ("[a](https://example.com)", r"\[a\](`https://example.com`)"),
        (r"\<img src=x>", r"\\\<img src=x\>"),
        ("www.example.com help@example.com", "`www.example.com` `help@example.com`"),
        ("`https://example.com`<b>", r"`'https://example.com'`\<b\>"),
        ("*a* _b_ `c` &lt; [2] #", r"\*a\* \_b\_ \`c\` \&lt; \[2\] \#"),
        ("max_wal_size R&D", "max_wal_size R&D"),
        ("a\x1b\u202eb", "a b"),
    ],
)
def test_fetched_text_stays_text(fetched, written):
    sources = [source(f"log {fetched}", title=fetched), {"url": "x", "error": fetched}]
    report = write_report("log", sources)
    assert f'> "log {written}" [1]\n' in report
    assert f'1. "{written}" <' in report
    assert f"2. Not read: x ({written})\n" in report


def test_only_a_web_address_becomes_a_link():
    report = write_report("log", [{"url": "javascript:x\n# <b>", "error": "bad"}])
    assert report.endswith("1. Not read: javascript:x \\# \\<b\\> (bad)\n")


@pytest.mark.parametrize(
    ("question", "wanted", "other"),
    [
        ("Who configures it?", "Configuration is for admins.", "Tea is hot."),
        ("Wie viele Tage?", "Es dauert einen Tag.", "Der Tee ist heiß."),
        ("¿Cuántos meses?", "Dura un mes.", "El té está caliente."),
        ("Ou sont les ecoles ?", "L'école est ici.", "Du thé chaud."),
        ("Где ЖУРНАЛ?", "Журнал на диске.", "Чай горячий."),
        ("ログはどこですか", "ログはディスクにある。", "お茶は熱い。"),
        ("로그는 어디에 있나요", "로그를 디스크에 쓴다.", "차가 뜨겁다."),
        ("किताब कहाँ", "किताब मेज़ पर है।", "चाय गरम है।"),
        ('"log" AND NEAR(x* ^y) text:-', "Keep the log.", "Tea is hot."),
    ],
)
def test_a_question_in_any_language_finds_its_passage(question, wanted, other):
    assert extracts(question, other, wanted) == [f'"{wanted}" [2]']


def test_a_question_with_no_words_matches_nothing():
    assert extracts("???", "Keep the log.") == []
