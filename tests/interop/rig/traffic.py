"""The differential test's random commands, as a source of writes."""

import socket

from generate import TYPES, Generator, read_syntax
from rig.servers import HOST, VALKEY
from wire import Client

STEPS = 100
# Valkey lacks some forms of these options, or reads them in another way.
NOT_IN_VALKEY = {"DIFF", "DIFF1", "ANDOR", "ONE", "AGGREGATE", "ENTRIESREAD"}


class Traffic:
    def __init__(self, slotcache, peer):
        """Uses every data command of the server `slotcache` that the program `peer` can replay."""
        with connect(slotcache) as client:
            self.syntax = read_syntax(client)
        self.avoided, self.seed = NOT_IN_VALKEY if peer is VALKEY else set(), 0

    def send(self, server):
        """One episode for each type."""
        with connect(server) as client:
            for _ in TYPES:
                self.seed += 1
                for step in Generator(self.syntax, self.seed).episode(STEPS):
                    # One by one, since Valkey can stall on a pipeline that blocks.
                    for words in filter(self.avoided.isdisjoint, step):
                        client.call(*words)


def connect(server):
    return Client(server.command[0], socket.AF_INET, (HOST, server.port))
