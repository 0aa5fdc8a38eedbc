"""The values to try, by the name that an argument has in a command's syntax."""

# Nothing here is a valid offset that would make a string of hundreds of megabytes.
EXTREMES = [2**32, 2**53 + 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1, 2**64]
ODD = [
    *map(str, EXTREMES + [-number for number in EXTREMES]),
    *"0 1 -1 -0 +1 01 1.0 1e2 .5 0x10 inf -inf nan 1e400 1e-400 ( [ - + * $ > é".split(),
    *["", " ", " 1", "1 ", "1\r\n2"],
]

MEMBERS = [*"a b c d e ab 1 2 3 -7 10 70000 5000000000 1.5".split(), "", "long" * 20]
# On both sides of the lengths at which a member is no longer packed, has a longer prefix, or goes
# to another kind of page.
LONG_MEMBERS = [
    "x" * length
    for edge in (64, 125, 243, 251, 501, 509, 8181, 8189, 65535)
    for length in (edge, edge + 1)
]
SIZES = [1, 4, 4, 4, 12, 12, 140, 600]
# On both sides of the most members that fit a leaf, a packed value, a segment of the index and a
# branch, and the most elements that fit a packed list.
LARGE_SIZES = [
    size for edge in (81, 128, 512, 672, 2130, 2764) for size in (edge, edge + 1)
]
COUNTS = "0 1 1 2 2 3 5 100 -1 -3".split()
INDEXES = "0 0 0 1 2 3 7 40 200 -1 -1 -1 -2 -5 -200".split()
SCORES = "0 0 1 1 2 3 -1 1.5 -0.25 100 1e20 inf -inf".split()
SCORE_BOUNDS = [*SCORES, *"-inf +inf (0 (1 (3 (inf".split()]
LEX_BOUNDS = "- - + + [a (a [c (d [1 [ (".split()
IDS = [*map(str, range(12)), *(f"{time}-{n}" for time in range(12) for n in (1, 2))]
LAST_ID = f"{2**64 - 1}-{2**64 - 1}"
ID_BOUNDS = [*IDS[::3], *"(0 (3-1 (7".split(), "(" + LAST_ID]
LENGTHS = "0 1 100 200 2000".split()
# The year 2200, or long ago.
UNIX_SECONDS = "7258118400 7258119400 7258120400 7258121400 1 0 -1".split()

BY_NAME = {
    "bit": ["0", "1"],
    "consumer": ["ann", "bob"],
    "count": COUNTS,
    "cursor": ["0"],
    "db": ["0", "1"],
    "digest": ["e6c632b61e964e1f", "0000000000000000"],
    "encoding": "u1 u4 u8 i5 i8 u16 i32 u63 i64 u64 i0".split(),
    "group": ["red", "red", "red", "blue"],
    "height": LENGTHS,
    "id": IDS,
    "increment": [*COUNTS, "1.5", "-0.25", str(2**63 - 1)],
    "index": INDEXES,
    "last-id": [*IDS, "99"],
    "latitude": "38.1 37.5 38.1157 0 -33.9 70 86".split(),
    "longitude": "13.36 15.08 13.3614 0 151.2 179.9 -179.9".split(),
    "max": SCORE_BOUNDS,
    "max-deleted-id": IDS,
    "milliseconds": "1 1 1 1 1 0 -1".split(),
    "min": SCORE_BOUNDS,
    "min-idle-time": "0 0 0 1".split(),
    "offset": "0 0 0 1 2 7 8 13 100 -1".split(),
    "pattern": "* * a* ? [a-c] [^a]* *1* \\a".split(),
    "radius": LENGTHS,
    "score": SCORES,
    "seconds": "1 1 1 1 1 0 -1".split(),
    "threshold": "0 1 2 3 5 8 100 4-1".split(),
    "timeout": ["1"],
    "type": "string list set zset hash stream".split(),
    "unix-milliseconds": [seconds + "000" for seconds in UNIX_SECONDS],
    "unix-seconds": UNIX_SECONDS,
    "weight": "1 2 -1 0 0.5 inf".split(),
    "width": LENGTHS,
    **dict.fromkeys(["start", "stop", "end"], INDEXES),
    **dict.fromkeys(
        "value field member member1 member2 element pivot".split(),
        MEMBERS * 8 + LONG_MEMBERS[:12],
    ),
}


def choices(name, words):
    """The usual values of the argument `name` in a command that has `words`."""
    command = words[0]
    if name in ("min", "max", "start", "stop"):
        if "LEX" in command or "BYLEX" in words:
            return LEX_BOUNDS
        if "BYSCORE" in words:
            return SCORE_BOUNDS
    if command.startswith("X") and name in ("start", "end"):
        return ID_BOUNDS + ["-" if name == "start" else "+"] * 20
    match command, name:
        case "XADD", "id":
            return [f"{time}-*" for time in range(12)] * 4 + IDS + [LAST_ID]
        case "XREAD", "id":
            return ["0", "$", "+", *IDS[::6]]
        case "XREADGROUP", "id":
            return [">", ">", ">", "0", "3"]
        case "SETBIT", "value":
            return BY_NAME["bit"]
        case "BITFIELD" | "BITFIELD_RO", "offset":
            return [*BY_NAME["offset"], "#0", "#3"]
        case "BITFIELD", "value" | "increment":
            return [*INDEXES, str(2**63 - 1), str(-(2**63))]
        case "SORT" | "SORT_RO", "pattern":
            return ["#", "nosort", "string:*", "hash:*->a"]
    return BY_NAME.get(name, COUNTS)
