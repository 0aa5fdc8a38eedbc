"""A cluster that a suite starts for itself, and what operators do to it with redis-cli."""

import socket
import subprocess
from contextlib import ExitStack, suppress

from rig.servers import DEADLINE_SECONDS, HOST, SLOTCACHE, connect

MOST_NODES = 5


def free_run():
    """The first of enough ports, below those that the system hands to outgoing connections."""
    for first in range(23000, 24000, MOST_NODES):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + MOST_NODES):
                held.enter_context(socket.create_server((HOST, port)))
            return first
    raise AssertionError("there is no free run of ports")


class Cluster:
    def __init__(self, suite, *flags):
        self.suite, self.port = suite, free_run()
        command = [*SLOTCACHE, "--cluster-enabled", "yes", "--port", self.port, *flags]
        self.server = suite.launch([*command, "--bind", HOST], self.port)

    def __call__(self, node, *words):
        with connect(self.port + node) as client:
            return client.execute_command(*words)

    def id(self, node):
        return self(node, "CLUSTER", "MYID").decode()

    def tool(self, action, *options, host=HOST):
        command = ["redis-cli", "--cluster", action, f"{host}:{self.port}", *options]
        done = subprocess.run(
            [*map(str, command), "--cluster-yes"],
            input="yes\n" * 9,
            capture_output=True,
            text=True,
            timeout=3 * DEADLINE_SECONDS,
            check=False,
        )
        self.suite.assertEqual(done.returncode, 0, done.stdout[-2000:] + done.stderr)
        return done.stdout

    def reshard(self, giver, taker, slots, **options):
        nodes = ["--cluster-from", self.id(giver), "--cluster-to", self.id(taker)]
        self.tool("reshard", *nodes, "--cluster-slots", slots, **options)

    def assert_sound(self):
        self.suite.assertIn("All 16384 slots covered", self.tool("check"))
