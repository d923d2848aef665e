"""Making other people's Markdown safe for Feishu, and cutting it to Feishu's limits. Pure."""

import json
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

# Only blocks matter here, and inline parsing is the slow part.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_MENTION_TAG = re.compile(r"<(?=\s*/?\s*at\b)", re.IGNORECASE)
_CODE_OR_MARKUP = re.compile(
    r"(?P<code>(?<!`)(?P<ticks>`+)(?!`).+?(?<!`)(?P=ticks)(?!`))"
    r"|<(?P<url>https?://[^\s<>]+)>|(?P<tag><)|(?<!!)!+(?=\[)"
)
_PERSONAL_DATA = re.compile(
    r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
    r"|(?<![\w/.-])(?:\+\d[\d -]{7,16}\d|1[3-9]\d{9}|\d{3}[ -]\d{3,4}[ -]\d{4})(?![\w/])",
    re.ASCII,
)


def without_mentions(text: str) -> str:
    """In code too: whether Feishu takes something for code is not ours to know."""
    return _MENTION_TAG.sub("＜", text).replace("@_all", "@all")


def for_card(text: str) -> str:
    """Tags are shown as typed, and a picture becomes a link: a card refuses foreign pictures."""
    lines = _lines(text)
    code = {
        number
        for token in _MARKDOWN.parse(text)
        if token.type in ("fence", "code_block") and token.map
        for number in range(*token.map)
    }
    escaped = (
        line if number in code else _CODE_OR_MARKUP.sub(_escape, line)
        for number, line in enumerate(lines)
    )
    return without_mentions("".join(escaped))


def _escape(match: re.Match[str]) -> str:
    return match["code"] or match["url"] or ("&#60;" if match["tag"] else "")


def without_personal_data(text: str) -> str:
    return _PERSONAL_DATA.sub("[…]", text)


def size(value: object) -> int:
    """Bytes on the wire, where content is JSON inside a JSON string."""
    return len(json.dumps(json.dumps(value, ensure_ascii=False), ensure_ascii=False).encode())


def tables(text: str) -> int:
    return sum(token.type == "table_open" for token in _MARKDOWN.parse(text))


def split(text: str, *, max_bytes: int, max_tables: int) -> list[str] | None:
    """Pieces cut between blocks, or None if one block alone is past a limit."""
    pieces: list[str] = []
    room = tables_left = -1
    for block in _blocks(text):
        block_size, block_tables = size(block), tables(block) if "|" in block else 0
        if block_size > max_bytes or block_tables > max_tables:
            return None
        if block_size > room or block_tables > tables_left:
            pieces.append("")
            room, tables_left = max_bytes, max_tables
        pieces[-1] += block
        room, tables_left = room - block_size, tables_left - block_tables
    return pieces


def _blocks(text: str) -> Iterator[str]:
    lines = _lines(text)
    tops = (token.map for token in _MARKDOWN.parse(text) if token.level == 0)
    starts = sorted({0, *(span[0] for span in tops if span)})
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        if block := "".join(lines[start:end]):
            yield block


def _lines(text: str) -> list[str]:
    """As the parser counts them; `splitlines` knows more line ends."""
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
