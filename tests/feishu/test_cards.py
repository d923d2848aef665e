import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.sources.feishu import markup
from services.sources.feishu.cards import Reply, as_cards, as_text
from tests.standins.feishu.content import checked, mentions_everyone

TABLE = "| a | b |\n|---|---|\n| 1 | 2 |\n\n"


def reply(**fields):
    return Reply(**{"marker": "0123456789abcdef", "language": "en", "text": "Done."} | fields)


def folded(cards):
    return "".join(card["body"]["elements"][-1]["elements"][0]["content"] for card in cards)


@pytest.mark.parametrize(
    ("details", "count"), [(TABLE * 7, 3), (("字" * 2000 + "\n\n") * 6, 2), ("Short.", 1)]
)
def test_details_are_split_by_size_and_table_count_and_lose_nothing(details, count):
    cards = as_cards(reply(details=details))
    assert len(cards) == count
    assert folded(cards) == details
    for card in cards:
        checked("interactive", json.dumps(card, ensure_ascii=False), {})


@pytest.mark.parametrize("details", [TABLE * 10, "```\n" + "x\n" * 20_000 + "```"])
def test_details_that_would_flood_the_topic_or_cut_a_block_make_no_cards(details):
    assert as_cards(reply(details=details)) is None


def test_tags_are_shown_as_typed_and_code_is_left_alone():
    text = "List<int> `a<b` ![x](https://e.com/x.png) <https://e.com>\n```\n<div>\n```"
    assert markup.for_card(text) == (
        "List&#60;int> `a<b` [x](https://e.com/x.png) https://e.com\n```\n<div>\n```"
    )


FRAGMENTS = ["<at id=all></at>", '<at user_id="all">', "<AT  ids=a,all>", "@_all", "@_", "all"]
FRAGMENTS += ["<", "at id=all>", "`", "```\n", "\n", "    ", "!", "[", "<https://a", ">"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join))
def test_model_text_can_never_mention_everyone(text):
    made = reply(text=text, details=text, options=(text,), pictures=((text, "img_1"),))
    assert not mentions_everyone(as_cards(made))
    assert not mentions_everyone(as_text(made))


def test_addresses_and_phone_numbers_are_masked_but_links_and_versions_are_not():
    text = "写给li@acme.cn或13800138000, +1 415 555 0100. See https://e.com/runs/13800138000 v1.2.3"
    assert markup.without_personal_data(text) == (
        "写给[…]或[…], […]. See https://e.com/runs/13800138000 v1.2.3"
    )
