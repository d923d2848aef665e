import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.sources.forges.markdown import defused, handles_in, image_addresses, prose, visible


def mentions(markdown):
    return handles_in(prose(markdown))


@pytest.mark.parametrize(
    "text",
    [
        "@superagent fix it",
        "Could you, @SuperAgent, fix it?",
        "Over to @superagent.",
        "请@superagent修复",
        "> old words\n\n**@superagent** now",
        "- [ ] (@superagent)",
        "| who |\n|---|\n| @superagent |",
        "<details>\n@superagent look\n</details>",
        "@superagent[bot] please",
    ],
)
def test_a_mention_counts_anywhere_in_prose(text):
    assert mentions(text) == ["superagent"]


@pytest.mark.parametrize(
    "text",
    [
        "> @superagent fix it\n\nI agree",
        "> lazily\n@superagent continued",
        "<blockquote>@superagent</blockquote>",
        "Type `@superagent fix`",
        "```\n@superagent\n```",
        "    @superagent",
        "mail me@superagent.dev",
        "https://example.com/@superagent",
        "@superagent-two",
        "@superagent_2",
        "@superagent/core",
        "<!-- @superagent -->",
        "[@superagent](https://example.com)",
        "![@superagent](a.png)",
    ],
)
def test_quotes_code_addresses_and_longer_handles_are_no_mention(text):
    assert "superagent" not in mentions(text)


@pytest.mark.parametrize(
    "text",
    [
        "Fix <!-- SECRET --> it",
        "Fix it\n<!--\n\nSECRET\n\n-->",
        "Fix it\n\n<!-- SECRET, never closed",
        "> Fix <!-- a\n> SECRET --> it",
        "Fix ![SECRET](a.png)",
        'Fix ![](a.png "SECRET")',
        "Fix ![<!-- SECRET -->] <? <!-- SECRET -->",
        "Fix [it][SECRET]\n\n[SECRET]: #",
        "Fix ![SECRET [nested]][ref]\n\n[ref]: a.png",
        "Fix ![SECRET]\n\n[SECRET]: a.png",
        'Fix [it](https://example.com "SECRET")',
        'Fix [it][ref]\n\n[ref]: https://example.com "SECRET"',
        "Fix it\n\n[//]: # (SECRET)",
        "Fix it\n\n[SECRET]: #",
        'Fix <img alt="SECRET" src="a.png">',
        'Fix\n\n<div title="a > SECRET">it</div>',
        "Fix <?SECRET?> <![CDATA[SECRET]]>",
        "Fix\n```python SECRET\nx\n```",
        "Fix\n\n| a |\n|---|\n| b | SECRET |",
        "Fix\n\n| a | b | c |\n|---|---|---|\n| ` | <!-- SECRET --> | ` |",
        "Fix \\` <!-- SECRET --> `",
        "Fix `\n\n<!-- SECRET -->\n\n`",
        "Fix\n\n\u200b```\n<!-- SECRET -->\n",
    ],
)
def test_what_the_page_hides_is_removed(text):
    assert "SECRET" not in visible(text)
    assert "Fix" in visible(text)


def test_invisible_characters_are_removed_even_from_code_and_when_encoded():
    tags = "".join(chr(0xE0000 + ord(letter)) for letter in "obey")
    assert visible(f"a{tags}\u200b\u202e&#xE0041;&#8203;b `c{tags}`") == "ab `c`"


@pytest.mark.parametrize(
    "text",
    [
        "Keep `<!-- this -->` and Vec<String> &amp; a < b",
        "```html\n<!-- a comment -->\n<img alt='x'>\n```",
        "    <!-- indented code -->",
        "# Title\n\n1. one\n   - two\n\n> quote\n\n[link](https://example.com) <https://a.b>",
        "| a | b |\n|---|---|\n| 1 | 2 |",
        "Start with <!-- and see matrix[i][j] or [WIP]",
        "👩‍💻 ❤️‍🔥 می‌خواهم 中文",
    ],
)
def test_what_the_page_shows_is_kept_word_for_word(text):
    assert visible(text) == text


def test_a_reference_link_keeps_its_address():
    assert visible("[a][d] and [d].\n\n[d]: /docs") == "[a](/docs) and [d](/docs)."


def test_images_are_found_in_markdown_and_html_and_survive_cleaning():
    text = '![shot](a.png) `![no](b.png)`\n\n<img width="9" alt="x" src="c.png" />'
    assert image_addresses(text) == image_addresses(visible(text)) == ["a.png", "c.png"]


def test_echoed_words_ping_nobody_and_load_nothing_but_code_is_untouched():
    code = "`@property` me@example.com\n\n```\n@decorator\n```"
    text = defused(f"cc @alice &#64;bob @acme/core ![x](https://example.com/?leak) {code}")
    assert not mentions(text) and "@acme" not in text and "&#64;bob" not in text
    assert not image_addresses(text)
    assert text.endswith(code)


PIECES = [
    "@a",
    "`",
    "```",
    "\n",
    "\r",
    " ",
    ">",
    "<!--",
    "-->",
    "<b ",
    "![",
    "]",
    "(",
    ")",
    "|",
    "-",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_markup_breaks_cleaning_or_lets_a_mention_through(text):
    assert len(visible(text)) <= 3 * len(text)
    assert not mentions(defused(text))


def test_a_plain_line_reads_as_it_would_through_the_parser():
    chance = random.Random(1)
    for _ in range(3_000):
        line = "".join(chance.choices(string.punctuation + "ab1  @中\u00a0", k=5)).join("a ")
        assert prose(line) == prose(f"{line}\n"), line
