"""Rewrites a command so that the data it leaves depends on neither the clock nor chance.

It also steers around the deliberate differences from Redis in docs/compatibility.md.

This goes by position, after any damage, since damage moves values to places not meant for them.
"""

import re
from itertools import pairwise

# Where a span of time stands, and how many of its units make a second.
SPAN_AT = {
    **dict.fromkeys(["EXPIRE", "SETEX", "HEXPIRE"], (2, 1)),
    **dict.fromkeys(["PEXPIRE", "PSETEX", "HPEXPIRE"], (2, 1000)),
    **dict.fromkeys(["XCLAIM", "XAUTOCLAIM"], (4, 1000)),
}
SPAN_AFTER = {"EX": 1, "PX": 1000, "IDLE": 1000}
TIMEOUT_AT = {
    **dict.fromkeys(["BLMPOP", "BZMPOP"], 1),
    **dict.fromkeys("BLPOP BRPOP BLMOVE BRPOPLPUSH BZPOPMIN BZPOPMAX".split(), -1),
}
MILLISECONDS_AT = {"WAIT": 2, "WAITAOF": 3}
SAMPLERS = ("SRANDMEMBER", "HRANDFIELD", "ZRANDMEMBER")


def is_between(word, low, high):
    return re.fullmatch(r"-?[1-9]\d*|0", word) and low <= int(word) <= high


def make_repeatable(words, lifetimes):
    """Returns the commands to send. `lifetimes` yields seconds: many, and far from each other."""
    name = words[0]
    if len(words) == 1:
        return [words]
    for index in range(1, len(words)):
        word, previous = words[index], words[index - 1]
        place, unit = SPAN_AT.get(name, (None, None))
        unit = unit if index == place else SPAN_AFTER.get(previous)
        is_timeout = previous == "BLOCK" or index == MILLISECONDS_AT.get(name)
        if unit and is_between(word, 1, 2**63 - 2):
            words[index] = str(next(lifetimes) * unit)
        elif is_timeout and is_between(word, 0, 2**63 - 2):
            words[index] = "1"
        elif name == "XADD" and word == "*":
            words[index] = "9-*"
        elif name in SAMPLERS and is_between(word, 1 - 2**63, -1000):
            words[index] = "-1000"
        elif name.endswith("SCAN") and index < 3 and re.fullmatch(r"-\d+", word):
            words[index] = "-1"  # Redis accepts some other negative cursors.
        elif name == "SET" and "GET" in words and previous in ("IFDEQ", "IFDNE"):
            words[index] = word.zfill(16)[:16]  # Redis would reply twice.
        elif name == "LSET" and is_between(word.lstrip("-"), 2**31, 2**63):
            words[index] = str(2**31 - 1)  # Redis drops the high bits.
    if name in TIMEOUT_AT and re.fullmatch(
        r"[+.\dxe][-.\dxe]*|-0", words[TIMEOUT_AT[name]]
    ):
        words[TIMEOUT_AT[name]] = "0.001"
    if name == "SPOP":
        return [words, ["SCARD", words[1]], ["DEL", words[1]]]
    if name.endswith(("BYLEX", "LEXCOUNT")) or "BYLEX" in words:
        # A range of members is undefined unless all scores are equal.
        key = words[:3][-1] if name == "ZRANGESTORE" else words[1]
        return [["ZUNIONSTORE", key, "1", key, "WEIGHTS", "0"], words]
    if name.startswith("SORT") and "BY" in words[2:]:
        return sort_by(words)
    return [words]


def sort_by(words):
    """A set has no order to keep, and nothing breaks ties between weights that are text."""
    words = [word for word in words if word != "ALPHA"]
    patterns = [word for before, word in pairwise(words) if before == "BY"]
    if all("*" in pattern for pattern in patterns):
        return [words]
    return [["DEL", words[1]], ["RPUSH", words[1], "2", "0", "3", "1"], words]
