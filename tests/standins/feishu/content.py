"""What Feishu refuses in the content of a message."""

import json
import re

from tests.standins.feishu.world import Refusal, nodes

SIZE_LIMITS = {"text": 150_000, "post": 30_000, "interactive": 30_000, "file": 1000, "image": 1000}
TABLE_LIMIT = 3  # The lower of the two limits that are reported.
ELEMENT_LIMIT = 200
CARD_TAGS = {
    *("markdown", "plain_text", "collapsible_panel", "button", "img"),
    *("column_set", "column", "hr", "div", "standard_icon"),
}
TABLE_RULE = re.compile(r"^[ >]*\|? *:?-+:? *(\| *:?-+:? *)+\|? *$", re.MULTILINE)
PERSONAL_DATA = re.compile(r"[\w.+-]+@\w+\.\w+|(?<!\w)1[3-9]\d{9}(?!\w)")
EVERYONE = re.compile(r"""<\s*at\s[^>]*\b(user_)?ids?\s*=\s*["']?[^>]*\ball\b|@_all""", re.I)


def checked(kind, raw, resources):
    if kind not in SIZE_LIMITS or not isinstance(raw, str):
        raise Refusal(230001, "Your request contains an invalid request parameter.")
    if len(raw.encode()) > SIZE_LIMITS[kind]:
        raise Refusal(230025, "The length of the message content reaches its limit.")
    content = json.loads(raw)
    if kind == "interactive":
        _check_card(content, resources)
    elif kind == "text" and not content.get("text"):
        raise Refusal(230001, "Your request contains an invalid request parameter.")
    elif kind in ("file", "image") and content.get(f"{kind}_key") not in resources:
        raise Refusal(230001, f"Invalid {kind} key.")
    return content


def strings(content):
    return [value for node in nodes(content) for value in node.values() if isinstance(value, str)]


def mentions_everyone(content):
    tagged = any(node.get("user_id") == "all" for node in nodes(content))
    return tagged or any(EVERYONE.search(text) for text in strings(content))


def _bad_card(code, reason):
    return Refusal(230099, f"Failed to create card content, ext=ErrCode: {code}; ErrMsg: {reason}")


def _check_card(card, resources):
    elements = [node for node in nodes(card) if "tag" in node]
    texts = [node["content"] for node in elements if node["tag"] == "markdown"]
    if len(elements) > ELEMENT_LIMIT:
        raise _bad_card(11310, "element exceeds the limit")
    if sum(len(TABLE_RULE.findall(text)) for text in texts) > TABLE_LIMIT:
        raise _bad_card(11310, "card table number over limit")
    images = [node["img_key"] for node in elements if node["tag"] == "img"]
    for text in texts:
        prose = re.sub(r"(`+).*?\1", "", text, flags=re.DOTALL)
        images += re.findall(r"!\[[^\]]*\]\(([^)]*)\)", prose)
    if any(key not in resources for key in images):
        raise _bad_card(200570, "card contains invalid image keys")
    for node in elements:
        if card.get("schema") == "2.0" and node["tag"] not in CARD_TAGS:
            raise _bad_card(200861, f"unsupported tag {node['tag']}")
        if not re.fullmatch(r"[A-Za-z]\w{0,19}", node.get("element_id", "a"), re.ASCII):
            raise _bad_card(300301, "invalid element_id")
        if node["tag"] == "button" and len(node["text"]["content"]) > 100:
            raise _bad_card(200621, "button text is too long")
