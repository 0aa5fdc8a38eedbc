# requires: redis==8.2.1
"""DUMP and RESTORE between slotcache and real Redis, in both directions."""

import os
import unittest

import redis
from rig.contents import value
from rig.samples import KINDS, SIZES, create, streams
from rig.servers import connect


class Exchange(unittest.TestCase):
    def setUp(self):
        self.ours = self.enterContext(connect(int(os.environ["STANDALONE_PORT"])))
        self.theirs = self.enterContext(connect(int(os.environ["REDIS_PORT"])))
        # Makes Redis check every byte of what it is given.
        self.theirs.config_set("sanitize-dump-payload", "yes")

    def exchange(self, source, target):
        for kind in KINDS:
            for size, words in SIZES.items():
                with self.subTest(kind=kind.__name__, size=size):
                    create(source, kind(words))
                    target.restore("k", 0, source.dump("k"), replace=True)
                    # A diff of values this large would take minutes.
                    self.assertTrue(value(target, "k") == value(source, "k"))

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
