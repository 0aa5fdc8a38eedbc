"""Makes commands from the syntax in `COMMAND DOCS`, so that a new command is covered at once."""

import random

import values
from repeatable import make_repeatable
from wire import pairs, unwrap

TYPES = "string bitmap hyperloglog hash list set sorted-set geo stream".split()
KEY_NAMES = {
    "key",
    "key1",
    "key2",
    "newkey",
    "source",
    "sourcekey",
    "destination",
    "destkey",
}
# DELIFEQ is Valkey's, and MIGRATE connects to whatever it is given. The others show how a server
# stores its values.
INCOMPARABLE = ("DELIFEQ", "MIGRATE", "OBJECT", "DUMP", "RESTORE", "RESTORE-ASKING")
# Commands that add elements, and the words that add the nth.
FILLERS = {
    "string": ("APPEND", "{n}"),
    "bitmap": ("BITFIELD", "SET u8 #{n} {n}"),
    "hyperloglog": ("PFADD", "{n}"),
    "hash": ("HSET", "{n} {n}"),
    "list": ("RPUSH", "{n}"),
    "set": ("SADD", "{n}"),
    "sorted-set": ("ZADD", "{n} {n}"),
    "geo": ("GEOADD", "13.{n}1 38.{n}1 {n}"),
}
PAGED_TYPES = ("hash", "list", "set", "sorted-set")
SCRIPTS = ["return redis.pcall(unpack(ARGV))", "return redis.call(unpack(ARGV))"]


def read_syntax(client):
    """For each group of data commands, the words that name each one, and its arguments."""
    groups = {group: [] for group in [*TYPES, "generic"]}
    client.call("HELLO", "3")
    for name, command in sorted(plain(client.call("COMMAND", "DOCS")).items()):
        for full_name, docs in sorted(
            command.get("subcommands", {name: command}).items()
        ):
            words = full_name.upper().split("|")
            if (
                docs["group"] in groups
                and words[0] not in INCOMPARABLE
                and "HELP" not in words
            ):
                groups[docs["group"]].append((words, docs.get("arguments", [])))
    return groups


def plain(reply):
    if isinstance(reply, bytes):
        return reply[1:].decode()
    items = [plain(item) for item in reply[1:]]
    return dict(pairs(items)) if reply[0] == b"%" else items


class Generator:
    """Makes the steps of one episode, which dwells on one type. A step is a list of commands."""

    def __init__(self, syntax, seed):
        self.syntax = syntax
        self.random = random.Random(seed)
        self.type = TYPES[seed % len(TYPES)]
        self.lifetimes = iter(self.random.sample(range(10**6, 10**9, 1000), 2000))

    def chance(self, probability):
        return self.random.random() < probability

    def episode(self, length):
        return [self.fill() for _ in range(3)] + [self.step() for _ in range(length)]

    def step(self):
        if self.chance(0.05):
            return self.fill()
        if self.chance(0.01):
            return [
                [
                    *self.random.choice([["SELECT"], ["SWAPDB", "0"]]),
                    self.value("db", [""]),
                ]
            ]
        if self.chance(0.08):
            return self.transaction()
        return self.commands()

    def fill(self):
        """Builds up a value, at times past the size at which its layout changes."""
        key = self.key(self.type)
        if self.type == "stream":
            return [
                *(
                    ["XADD", key, f"{n // 2}-*", "n", str(n)]
                    for n in range(self.random.randrange(24))
                ),
                ["XGROUP", "CREATE", key, "red", "0"],
                [
                    "XREADGROUP",
                    "GROUP",
                    "red",
                    "ann",
                    "COUNT",
                    "5",
                    "STREAMS",
                    key,
                    ">",
                ],
            ]
        name, element = FILLERS[self.type]
        is_paged = self.type in PAGED_TYPES
        is_large = is_paged and self.chance(0.3)
        count = self.random.choice(values.LARGE_SIZES if is_large else values.SIZES)
        words = " ".join(element.format(n=n) for n in range(count)).split()
        if is_paged and self.chance(0.3):
            words[-1] = self.random.choice(values.LONG_MEMBERS)
        return [[name, key, *words]]

    def transaction(self):
        before = self.commands()
        # These trip a watch on other occasions than in Redis.
        if not unwrap(before[0])[0].startswith(("X", "BITFIELD", "HSETEX")):
            before.insert(0, ["WATCH", self.key(self.type), self.key(self.type)])
        body = [
            command
            for _ in range(self.random.randrange(5))
            for command in self.commands()
        ]
        return [*before, ["MULTI"], *body, ["DISCARD" if self.chance(0.1) else "EXEC"]]

    def commands(self):
        group = self.random.choices(
            [self.type, "generic", self.random.choice(TYPES)], [8, 1, 1]
        )[0]
        name, arguments = self.random.choice(self.syntax[group])
        slots = self.expand(arguments, self.random.choice([1, 1, 2, 2, 3]))
        outline = [*name, *slots]
        key_type = self.type if group == "generic" else group
        words = []
        for slot in slots:
            if slot in KEY_NAMES:
                words.append(self.key(key_type))
            else:
                words.append(self.value(slot, outline) if slot.islower() else slot)
        if self.chance(0.15):
            self.damage(words)
        commands = make_repeatable([*name, *words], self.lifetimes)
        return (
            [self.script(words) for words in commands] if self.chance(0.1) else commands
        )

    def script(self, words):
        """Runs a command through Lua, declaring only some of its keys."""
        keys = [word for word in words if ":" in word and self.chance(0.7)]
        return ["EVAL", self.random.choice(SCRIPTS), str(len(keys)), *keys, *words]

    def expand(self, arguments, repeats):
        """Picks one form of a syntax: its tokens, and the lower-case names of its values."""
        slots = []
        for argument in arguments:
            flags = argument.get("flags", [])
            if "optional" in flags and self.chance(0.6):
                continue
            for turn in range(repeats if "multiple" in flags else 1):
                if "token" in argument and (turn == 0 or "multiple_token" in flags):
                    slots.append(argument["token"])
                if argument["type"] == "oneof":
                    slots += self.expand(
                        [self.random.choice(argument["arguments"])], repeats
                    )
                elif argument["type"] == "block":
                    slots += self.expand(argument["arguments"], repeats)
                elif argument["name"] in ("numkeys", "numfields"):
                    slots.append(str(repeats))
                elif argument["type"] != "pure-token":
                    slots.append(argument["name"])
        return slots

    def key(self, kind):
        if self.chance(0.06):
            kind = self.random.choice(TYPES)
        return f"{kind}:{self.random.choice('011223')}"

    def value(self, name, words):
        return self.random.choice(
            values.ODD if self.chance(0.05) else values.choices(name, words)
        )

    def damage(self, words):
        """Drops, replaces, adds or repeats some arguments."""
        start = self.random.randint(0, len(words))
        end = start + self.random.choice([0, 1, 1, 2])
        source = self.random.randint(0, len(words))
        words[start:end] = self.random.choice(
            [
                [],
                [self.random.choice(values.ODD)],
                words[source : source + 2],
                words[source:],
            ]
        )
