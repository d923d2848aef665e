"""Seeded bad input, and a measure of how a parser's time grows with it."""

import copy
import os
import time

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 200))

PIECES = [
    *"`*_[]()<>!|#&\\@/:-.\"'=~{},;+%$ \t\n\r0a中",
    *(
        "```",
        "~~~",
        "<!--",
        "-->",
        "<a ",
        "<a b='",
        "<img src=",
        "</",
        "<?",
        "<![CDATA[",
        "![",
        "](",
    ),
    *("[a]: b\n", "[a]", "&#", "&#64;", "&#x110000;", "> ", "- ", "1. ", "    ", "\n\n", "|-|\n"),
    *(
        "@a",
        "@_all",
        "@_user_1",
        "<at id=",
        "</at>",
        "/stop",
        "/on ",
        "/urgent",
        "T-1",
        "#1",
        "and",
    ),
    *("https://", "://a:", "a@", "a.", "ghp_", "ghs_1_", "sk-", "eyJ", ".eyJ", "AKIA", "\\n"),
    *("-----BEGIN PRIVATE KEY-----", "\x00", "\u200d", "\ufeff", "\u2028", "\U0001f600", "²", "İ"),
]
ODD_VALUES = [
    *(None, True, False, 0, -1, 2**31, 2**63, -(2**70), 1.5, 1e308, "", " ", "0", "²", "/", "\x00"),
    *("a" * 5_000, "9" * 5_000, "中", "../..", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00+14:00"),
    *([], {}, [None], [[]], [{}], {"": {}}, ["a"], {"a": 1}),
]


def text(random, most_pieces=40):
    some = random.sample(PIECES, random.randint(1, 8))
    return "".join(random.choices(some, k=random.randint(0, most_pieces)))


def mutated(random, value):
    """A JSON value with up to three parts replaced or left out."""
    root = [copy.deepcopy(value)]
    for _ in range(random.randint(1, 3)):
        holder, key = root, 0
        while holder[key] and isinstance(holder[key], (dict, list)) and random.random() < 0.85:
            holder = holder[key]
            key = random.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
        if holder is not root and random.random() < 0.25:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(random.choice([*ODD_VALUES, text(random), text(random)]))
    return root[0]


def damaged(random, data):
    """Bytes that are cut short, have a byte changed, or have a stretch repeated."""
    start = random.randrange(len(data))
    end = random.randint(start, len(data))
    changed = data[:start] + bytes([random.randrange(256)]) + data[start + 1 :]
    return random.choice((data[:start], changed, changed, data[:end] + data[start:]))


def nested(depth):
    return [b"[" * depth + b"]" * depth, b'{"a":' * depth + b"1" + b"}" * depth]


def survives(parse, given, *expected):
    try:
        return parse(given)
    except expected:
        return None
    except Exception as error:
        error.add_note(f"Given: {given!r:.2000}")
        raise


def _cpu_seconds(parse, given):
    began = time.thread_time()
    parse(given)
    return time.thread_time() - began


def is_quadratic(parse, make, size):
    """Eight times the input may take 8 times as long; 64 times is quadratic. The line is at 28.

    It counts this thread's CPU time, and only what shows three times over.
    """
    return all(
        (large := _cpu_seconds(parse, make(size))) > 0.01
        and large > 28 * _cpu_seconds(parse, make(size // 8))
        for _ in range(3)
    )
