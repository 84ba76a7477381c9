"""In each case the wanted passage comes later, so it would lose a tie."""

import pytest

from runs.agents.research.passages import passages_in
from runs.agents.research.ranking import best


def ranked(question, *lines, outline=""):
    passages = list(passages_in({"text": "\n".join(lines), "outline": outline}))
    return [passage.text for passage in best(question, passages)]


def test_words_that_stand_close_together_count_for_more_in_either_order():
    apart, close = "Cars wait on one side, vans on another deck.", "The deck takes cars."
    assert ranked("car deck", apart, close) == [close, apart]


def test_all_of_the_common_words_beat_one_rare_word():
    rare, whole = "Dogs are welcome.", "The ferry leaves port each day, except one, Sunday."
    others = [f"{word} number {n} is late." for word in ("Ferry", "Sunday") for n in range(12)]
    assert ranked("Ferry dogs Sunday", rare, *others, whole)[:2] == [whole, rare]


def test_the_first_paragraph_of_a_section_beats_a_later_one():
    lines = ["Winter", "Seas are rough.", "Dogs stay below.", "Summer", "Dogs stay above."]
    found = ranked("dogs", *lines, outline="h0p1p1h0p1")
    assert found == ["Dogs stay above.", "Dogs stay below."]


@pytest.mark.parametrize(
    ("question", "first"),
    [("How many cars fit?", "Up to 40 cars fit."), ("Do cars fit?", "On deck B2 cars fit.")],
)
def test_a_figure_counts_only_for_a_question_that_asks_for_one(question, first):
    assert ranked(question, "On deck B2 cars fit.", "Up to 40 cars fit.")[0] == first
