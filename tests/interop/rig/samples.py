"""Commands that build values of every type, in every encoding that Redis has for it."""

# Every width of integer, at its edges, and texts that only look like integers.
INTEGERS = [
    sign * 2**bits + offset
    for bits in (0, 7, 12, 15, 23, 31, 62)
    for sign in (1, -1)
    for offset in (-1, 0)
]
LOOKALIKES = ["", "007", "-0", "+1", "1.0", str(2**63)]
# Where a length takes another byte, before a string or after a listpack's element.
LENGTHS = [63, 64, 125, 126, 4095, 4096, 16377, 16378, 16379, 16384, 2097146]
SIZES = {
    "integers": INTEGERS,
    "small": [*INTEGERS, *LOOKALIKES, b"\x00\xff\r\n"],
    "long": ["x" * length for length in LENGTHS],
    "large": [*range(3000), *(f"member:{number}" for number in range(3000))],
}
SCORES = [0, -1.5, 0.1, 1e300, 2**53, "inf", "-inf", 5e-324]
YEAR_2096_MS = 4 * 10**12
LAST = 2**64 - 1


def strings(words):
    return [("SET", "k", words[-1])]


def lists(words):
    return [("RPUSH", "k", *words)]


def sets(words):
    return [("SADD", "k", *words)]


def sorted_sets(words):
    return [
        ("ZADD", "k", SCORES[at % len(SCORES)], word) for at, word in enumerate(words)
    ]


def hashes(words):
    return [("HSET", "k", *pair) for pair in zip(words, reversed(words), strict=True)]


def hashes_with_deadlines(words):
    return hashes(words) + [
        ("HPEXPIREAT", "k", YEAR_2096_MS - 1000 * at, "FIELDS", 1, word)
        for at, word in enumerate(words[::2])
    ]


def streams(words):
    return [
        *(
            ("XADD", "k", f"{at + 1}-{at % 3}", f"name{at // 4}", word, "n", at)
            for at, word in enumerate(words)
        ),
        ("XADD", "k", f"{LAST}-{LAST}", "last", "one"),
        ("XGROUP", "CREATE", "k", "readers", 0),
        ("XGROUP", "CREATE", "k", "late", "$"),
        ("XGROUP", "CREATECONSUMER", "k", "readers", "idle"),
        ("XREADGROUP", "GROUP", "readers", "ann", "COUNT", 4, "STREAMS", "k", ">"),
        ("XREADGROUP", "GROUP", "readers", "bob", "COUNT", 500, "STREAMS", "k", ">"),
        ("XCLAIM", "k", "readers", "bob", 0, "4-0", "RETRYCOUNT", 300),
        ("XDEL", "k", "3-2"),
        ("XTRIM", "k", "MINID", 2),
    ]


def emptied_streams(words):
    return [*streams(words), ("XTRIM", "k", "MAXLEN", 0)]


# Valkey does not load field deadlines in Redis's form.
VALKEY_KINDS = [strings, lists, sets, sorted_sets, hashes, streams, emptied_streams]
KINDS = [*VALKEY_KINDS, hashes_with_deadlines]
LIBRARY = (
    "#!lua name=sample\nredis.register_function('answer', function() return 42 end)"
)


def create(client, commands):
    pipeline = client.pipeline(transaction=False).delete("k")
    for command in commands:
        pipeline.execute_command(*command)
    pipeline.execute()


def fill(client, kinds=KINDS):
    """Makes a key of each kind and size, with deadlines and in several databases, and a library."""
    for kind in kinds:
        for number, (size, words) in enumerate(SIZES.items()):
            key = f"{kind.__name__}:{size}"
            commands = [*kind(words), ("RENAME", "k", key)]
            if number % 2:
                commands.append(("PEXPIREAT", key, YEAR_2096_MS + number))
            if size == "small":
                commands += [("COPY", key, key, "DB", db) for db in (1, 15)]
            create(client, commands)
    create(client, [("SET", number, number) for number in [*INTEGERS, *LOOKALIKES]])
    create(client, [("PFADD", size, *words) for size, words in SIZES.items()])
    client.execute_command("FUNCTION", "LOAD", LIBRARY)
