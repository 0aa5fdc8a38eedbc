# requires: redis==8.2.1
"""twemproxy in front of two servers, with the shipped config."""

import unittest

import redis
from rig.servers import (
    DEADLINE_SECONDS,
    HOST,
    SLOTCACHE,
    Suite,
    connect,
    reserve_port,
    wait_until,
)

PASSWORD = "change this password"
PAIRS = {b"key:%d" % number: b"%d" % number for number in range(1000)}


class Proxy(Suite):
    def node(self):
        port = reserve_port()
        command = [*SLOTCACHE, "--port", port, "--requirepass", PASSWORD]
        return self.launch(command, port, password=PASSWORD)

    def test_keys_are_spread_over_the_servers(self):
        first, second, port = self.node(), self.node(), reserve_port()
        config = self.example(
            "twemproxy/nutcracker.yml",
            {
                ":22121": f":{port}",
                "192.0.2.1:6379": f"{HOST}:{first.port}",
                "192.0.2.2:6379": f"{HOST}:{second.port}",
                "timeout: 1000": f"timeout: {1000 * DEADLINE_SECONDS}",
            },
        )
        self.process(
            *("nutcracker", "--conf-file", config),
            *("--stats-addr", HOST, "--stats-port", reserve_port()),
            *("--output", "/dev/stderr", "--pid-file", "pid"),
        )
        # The proxy hangs up on CLIENT SETINFO.
        client = self.enterContext(connect(port, password=PASSWORD, driver_info=None))
        wait_until(client.ping, "the proxy listens")

        client.mset(PAIRS)
        self.assertEqual(client.mget(PAIRS), list(PAIRS.values()))
        shares = [first("KEYS", "*"), second("KEYS", "*")]
        self.assertCountEqual(shares[0] + shares[1], PAIRS)
        self.assertGreater(min(map(len, shares)), 400)
        pipeline = client.pipeline(transaction=False)
        pipeline.sadd("{user}a", 1, 2).sadd("{user}b", 2, 3).sinter(
            "{user}a", "{user}b"
        )
        pipeline.eval("return redis.call('incr', KEYS[1])", 1, "key:7")
        self.assertEqual(pipeline.execute(), [2, 2, [b"2"], 8])

        second.shut_down()
        self.assertEqual(client.exists(shares[0][0]), 1)
        self.assertRaises(redis.ResponseError, client.exists, shares[1][0])
        second.start()
        second.ready()
        self.assertEqual(client.delete(*PAIRS), len(PAIRS))


unittest.main()
