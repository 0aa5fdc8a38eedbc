"""Decides whether two replies agree, overlooking only what is unordered, random or timed."""

from wire import is_error, pairs, unwrap

# Longer than a suite may run, and shorter than the gaps between generated times.
SLACK_SECONDS = 400


class Near:
    """A reading of the clock. Those that are negative are codes, and must match."""

    def __init__(self, reply, per_second):
        self.number = int(reply[1:])
        self.slack = SLACK_SECONDS * per_second if self.number >= 0 else 0

    def __eq__(self, other):
        return isinstance(other, Near) and abs(self.number - other.number) <= min(
            self.slack, other.slack
        )

    def __repr__(self):
        return f"about {self.number}"


def times(reply, per_second):
    if isinstance(reply, list):
        return [times(item, per_second) for item in reply]
    return Near(reply, per_second) if reply.startswith(b":") else reply


def shape(reply):
    if isinstance(reply, list):
        return [shape(item) for item in reply]
    return reply[:1]


def unordered(reply, in_pairs=False):
    return [reply[0], *sorted(pairs(reply[1:]) if in_pairs else reply[1:])]


def without_minus_zero(reply):
    if isinstance(reply, list):
        return [without_minus_zero(item) for item in reply]
    return reply[:1] + b"0" if reply[1:] == b"-0" else reply


def stream_info(reply):
    if not isinstance(reply, list):
        return reply
    items = [stream_info(item) for item in reply]
    kept = items[:1]
    if len(items) % 2 == 0 or items[1:2] not in ([b"$length"], [b"$name"]):
        return items
    for field, value in pairs(items[1:]):
        if field in (b"$idle", b"$inactive", b"$seen-time", b"$active-time"):
            value = times(value, 1000)
        elif field == b"$pending" and isinstance(value, list):
            value = deliveries(value)
        if not field.startswith(
            (b"$radix-tree-nodes", b"$idmp", b"$pids", b"$iids", b"$nacked")
        ):
            kept += [field, value]
    return kept


def deliveries(rows):
    """Each row ends with a time and a count."""
    return [rows[0], *([*row[:-2], times(row[-2], 1000), row[-1]] for row in rows[1:])]


def normalise(words, reply):
    if is_error(reply) or reply == b"+QUEUED":
        return reply
    match words[0]:
        case "KEYS" | "SMEMBERS" | "SINTER" | "SUNION" | "SDIFF" | "HKEYS" | "HVALS":
            return unordered(reply)
        case "HGETALL":
            return unordered(reply, in_pairs=True)
        case "RANDOMKEY" | "SPOP" | "SRANDMEMBER" | "HRANDFIELD" | "ZRANDMEMBER":
            return shape(reply)
        case "TTL" | "EXPIRETIME" | "HTTL" | "HEXPIRETIME":
            return times(reply, 1)
        case "PTTL" | "PEXPIRETIME" | "HPTTL" | "HPEXPIRETIME":
            return times(reply, 1000)
        case "XPENDING" if len(words) > 3:
            return deliveries(reply)
        case "ZUNION" | "ZINTER":
            return without_minus_zero(reply)
        case "XINFO":
            return stream_info(reply)
    return reply


def agree(words, ours, theirs):
    if (
        words[0].endswith("SCAN")
        and isinstance(ours, list)
        and isinstance(theirs, list)
    ):
        cursor = words[1 if words[0] == "SCAN" else 2]
        is_whole = cursor == "0" and ours[1] == theirs[1] == b"$0"
        return not is_whole or unordered(ours[2]) == unordered(theirs[2])
    return ours == theirs or normalise(words, ours) == normalise(words, theirs)


def differences(commands, our_replies, their_replies):
    """Yields each command whose replies disagree, with both. It looks inside transactions."""
    queued = []
    for words, ours, theirs in zip(commands, our_replies, their_replies, strict=True):
        if words == ["EXEC"] and isinstance(ours, list) and isinstance(theirs, list):
            yield from differences(queued, ours[1:], theirs[1:])
        elif not agree(unwrap(words), ours, theirs):
            yield words, ours, theirs
        if words == ["MULTI"]:
            queued = []
        elif theirs == b"+QUEUED":
            queued.append(words)
