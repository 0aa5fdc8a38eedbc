"""Sends seeded random commands to slotcache and to Redis, and compares replies and final data.

Each seed makes one episode, which starts from empty servers. An episode that shows a difference is
cut down to the steps that matter, and printed. `SEEDS=1000-5000` runs other seeds.
"""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time

from compare import differences
from generate import Generator, read_syntax
from wire import DEADLINE_SECONDS, Client

SHARD_COUNTS = (1, 2, 5)
STEPS = 150
MAX_REPORTS = 5
READERS = {
    b"+string": ["GET {}"],
    b"+list": ["LRANGE {} 0 -1"],
    b"+set": ["SMEMBERS {}"],
    b"+zset": ["ZRANGE {} 0 -1 WITHSCORES"],
    b"+hash": ["HGETALL {}", "HPEXPIRETIME {} FIELDS 6 a b c 1 2 3"],
    b"+stream": ["XINFO STREAM {} FULL COUNT 0"],
}


@contextlib.contextmanager
def slotcache(shards):
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/socket"
        flags = f"--shards {shards} --port 0 --loglevel warning --unixsocket".split()
        server = subprocess.Popen(
            [os.environ["SLOTCACHE"], *flags, path], cwd=directory
        )
        try:
            yield connect(f"slotcache with {shards} shards", path)
        finally:
            server.kill()
            server.wait()


def connect(name, path):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while True:
        try:
            return Client(name, socket.AF_UNIX, path)
        except (FileNotFoundError, ConnectionRefusedError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def final_reads(redis):
    """Commands that show all that Redis now holds."""
    commands = []
    for db in "01":
        _, (_, *keys) = redis.pipeline([["SELECT", db], ["KEYS", "*"]])
        keys = sorted(key[1:].decode() for key in keys)
        commands += [["SELECT", db], ["KEYS", "*"]]
        for key, kind in zip(
            keys, redis.pipeline([["TYPE", key] for key in keys]), strict=True
        ):
            for reader in ["PEXPIRETIME {}", *READERS[kind]]:
                commands.append(
                    [key if word == "{}" else word for word in reader.split()]
                )
    return commands


def first_difference(steps, protocol, ours, redis):
    commands = [
        ["SELECT", "0"],
        ["FLUSHALL"],
        *(words for step in steps for words in step),
    ]
    expected = redis.pipeline([["HELLO", protocol], *commands])[1:]
    reads = final_reads(redis)
    expected += redis.pipeline(reads)
    commands += reads
    replies = ours.pipeline([["HELLO", protocol], *commands])[1:]
    return next(differences(commands, replies, expected), None)


def shrink(steps, still_fails):
    size = len(steps)
    while size := size // 2:
        for start in reversed(range(0, len(steps), size)):
            fewer = steps[:start] + steps[start + size :]
            if still_fails(fewer):
                steps = fewer
    return steps


def report(steps, difference, *setting):
    steps = shrink(steps, lambda fewer: first_difference(fewer, *setting) == difference)
    words, ours, theirs = difference
    for step in steps:
        for command in step:
            print(f"    {shlex.join(command):.200}")
    print(
        f"  {shlex.join(words):.200}\n  slotcache: {ours!r:.900}\n  Redis:     {theirs!r:.900}"
    )


def main():
    first, last = map(int, os.environ.get("SEEDS", "0-269").split("-"))
    redis = Client(
        "Redis", socket.AF_INET, ("127.0.0.1", int(os.environ["REDIS_PORT"]))
    )
    # Redis checks timeouts `hz` times a second.
    assert redis.call("CONFIG", "SET", "hz", "500", "locale-collate", "C") == b"+OK"
    failures = 0
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(slotcache(shards)) for shards in SHARD_COUNTS]
        for client in [redis, *servers]:
            assert (
                client.call("CONFIG", "SET", "stream-node-max-entries", "4") == b"+OK"
            )
        syntax = read_syntax(servers[0])
        for seed in range(first, last + 1):
            generator = Generator(syntax, seed)
            ours, protocol = (
                generator.random.choice(servers),
                generator.random.choice("23"),
            )
            steps = generator.episode(STEPS)
            try:
                difference = first_difference(steps, protocol, ours, redis)
            except OSError as error:
                sys.exit(f"Seed {seed}: {error}")
            if difference:
                print(f"Seed {seed}, RESP{protocol}, {ours.name}:")
                report(steps, difference, protocol, ours, redis)
                failures += 1
                if failures == MAX_REPORTS:
                    break
    sys.exit(failures > 0)


main()
