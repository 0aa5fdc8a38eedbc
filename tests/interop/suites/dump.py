# requires: redis==8.2.1
"""DUMP and RESTORE between slotcache and real Redis, in both directions."""

import os
import unittest

import redis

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


def connect(variable):
    client = redis.Redis("127.0.0.1", int(os.environ[variable]), protocol=2)
    client.response_callbacks.clear()
    return client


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


def as_dict(pairs):
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def stream_contents(call):
    info = as_dict(call("XINFO", "STREAM", "k", "FULL", "COUNT", 0))
    groups = [as_dict(group) for group in info[b"groups"]]
    for group in groups:
        group.pop(b"nacked-count", None)
    shared = b"length last-generated-id max-deleted-entry-id entries-added entries"
    return [info[name] for name in shared.split()], groups


def contents(client):
    call = client.execute_command
    match call("TYPE", "k"):
        case b"string":
            return call("GET", "k")
        case b"list":
            return call("LRANGE", "k", 0, -1)
        case b"set":
            return sorted(call("SMEMBERS", "k"))
        case b"zset":
            scores = as_dict(call("ZRANGE", "k", 0, -1, "WITHSCORES"))
            return [(member, float(score)) for member, score in scores.items()]
        case b"hash":
            fields = dict(sorted(as_dict(call("HGETALL", "k")).items()))
            return fields, call("HPEXPIRETIME", "k", "FIELDS", len(fields), *fields)
        case b"stream":
            return stream_contents(call)
        case other:
            raise AssertionError(f"the key's type is {other}")


def create(client, commands):
    pipeline = client.pipeline(transaction=False).delete("k")
    for command in commands:
        pipeline.execute_command(*command)
    pipeline.execute()


class Exchange(unittest.TestCase):
    def setUp(self):
        self.ours = self.enterContext(connect("STANDALONE_PORT"))
        self.theirs = self.enterContext(connect("REDIS_PORT"))
        # Makes Redis check every byte of what it is given.
        self.theirs.config_set("sanitize-dump-payload", "yes")

    def exchange(self, source, target):
        kinds = [strings, lists, sets, sorted_sets, hashes, hashes_with_deadlines]
        for kind in [*kinds, streams, emptied_streams]:
            for size, words in SIZES.items():
                with self.subTest(kind=kind.__name__, size=size):
                    create(source, kind(words))
                    target.restore("k", 0, source.dump("k"), replace=True)
                    # A diff of values this large would take minutes.
                    self.assertTrue(contents(target) == contents(source))

    def test_redis_restores_our_payloads(self):
        self.exchange(self.ours, self.theirs)

    def test_we_restore_the_payloads_of_redis(self):
        self.exchange(self.theirs, self.ours)

    def test_redis_reads_our_streams_backwards(self):
        create(self.ours, streams(SIZES["long"]))
        self.theirs.restore("k", 0, self.ours.dump("k"), replace=True)
        self.assertTrue(self.theirs.xrevrange("k") == self.ours.xrevrange("k"))

    def test_an_entry_that_was_given_up_can_be_claimed(self):
        commands = [
            ("XADD", "k", "IDMP", "producer", "token", "*", "f", "v"),
            ("XGROUP", "CREATE", "k", "g", 0),
            ("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "k", ">"),
        ]
        create(self.theirs, commands)
        [entry] = self.theirs.xrange("k")
        self.theirs.execute_command("XNACK", "k", "g", "FAIL", "IDS", 1, entry[0])
        self.ours.restore("k", 0, self.theirs.dump("k"), replace=True)
        self.assertEqual(self.ours.xautoclaim("k", "g", "bob", 60_000)[1], [entry])

    def test_a_type_that_we_lack_is_refused(self):
        create(self.theirs, [("ARSET", "k", 0, "v")])
        with self.assertRaisesRegex(redis.ResponseError, "type 28 is not supported"):
            self.ours.restore("k", 0, self.theirs.dump("k"), replace=True)


unittest.main()
