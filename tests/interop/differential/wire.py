"""A client that keeps replies as they were sent, where real ones blur RESP's types.

A scalar is bytes that start with its type mark, such as b":1" or b"$text". An aggregate is a list
that starts with its mark, and a map's keys and values alternate in it.
"""

import socket
from concurrent.futures import ThreadPoolExecutor

DEADLINE_SECONDS = 60


def encode(command):
    words = [word.encode() for word in command]
    bulks = (b"$%d\r\n%b\r\n" % (len(word), word) for word in words)
    return b"*%d\r\n%b" % (len(words), b"".join(bulks))


def is_error(reply):
    return isinstance(reply, bytes) and reply.startswith(b"-")


def pairs(items):
    return list(zip(items[::2], items[1::2], strict=True))


def unwrap(words):
    """The command itself, if `words` have a script run it."""
    return words[3 + int(words[2]) :] if words[0] == "EVAL" else words


class Client:
    def __init__(self, name, family, address):
        self.name = name
        self.socket = socket.socket(family)
        self.socket.settimeout(DEADLINE_SECONDS)
        self.socket.connect(address)
        self.input = self.socket.makefile("rb")
        self.writer = ThreadPoolExecutor(1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.writer.shutdown()
        self.input.close()
        self.socket.close()

    def call(self, *command):
        return self.pipeline([command])[0]

    def pipeline(self, commands):
        # A server may stop reading until its replies are read.
        self.writer.submit(self.socket.sendall, b"".join(map(encode, commands)))
        return [self.read() for _ in commands]

    def read(self):
        line = self.input.readline()[:-2]
        if not line:
            raise ConnectionError(f"{self.name} closed the connection")
        mark, rest = line[:1], line[1:]
        if mark not in b"$=*~%":
            return line
        if rest == b"-1":
            return b"_" + mark
        if mark in b"$=":
            return mark + self.input.read(int(rest) + 2)[:-2]
        length = int(rest) * (2 if mark == b"%" else 1)
        return [mark, *(self.read() for _ in range(length))]
