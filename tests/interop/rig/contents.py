"""What a server holds, in a form that does not depend on which server it is."""

from rig.servers import connect

STREAM_FIELDS = b"length last-generated-id max-deleted-entry-id entries-added entries"


def as_dict(pairs):
    return dict(zip(pairs[::2], pairs[1::2], strict=True))


def stream(info, is_replayed):
    groups = [as_dict(group) for group in info[b"groups"]]
    for group in groups:
        # Valkey works out another lag from the same data.
        del group[b"lag"]
        group.pop(b"nacked-count", None)
        group[b"consumers"] = [as_dict(consumer) for consumer in group[b"consumers"]]
        for consumer in group[b"consumers"] if is_replayed else []:
            del consumer[b"seen-time"], consumer[b"active-time"]
    return [info[name] for name in STREAM_FIELDS.split()], groups


def value(client, key, is_replayed=False):
    """Commands that are replayed do not tell when a stream's consumers were last seen."""
    call = client.execute_command
    match call("TYPE", key):
        case b"string":
            return call("GET", key)
        case b"list":
            return call("LRANGE", key, 0, -1)
        case b"set":
            return sorted(call("SMEMBERS", key))
        case b"zset":
            scores = as_dict(call("ZRANGE", key, 0, -1, "WITHSCORES"))
            return [(member, float(score)) for member, score in scores.items()]
        case b"hash":
            fields = dict(sorted(as_dict(call("HGETALL", key)).items()))
            return fields, call("HPEXPIRETIME", key, "FIELDS", len(fields), *fields)
        case b"stream":
            info = call("XINFO", "STREAM", key, "FULL", "COUNT", 0)
            return stream(as_dict(info), is_replayed)
        case other:
            raise AssertionError(f"the type of {key} is {other}")


def contents(server, is_replayed=False):
    libraries = map(as_dict, server("FUNCTION", "LIST", "WITHCODE"))
    found = {"libraries": sorted(library[b"library_code"] for library in libraries)}
    for db in server.info("keyspace"):
        with connect(server.port, db=int(db.removeprefix("db"))) as client:
            for key in client.keys("*"):
                found[db, key] = (
                    client.pexpiretime(key),
                    value(client, key, is_replayed),
                )
    return found


def assert_same(actual, expected, path=()):
    """Shows only the first part that differs: a diff of values this large would take minutes."""
    if actual == expected:
        return
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key in [*expected, *actual]:
            assert_same(actual.get(key), expected.get(key), (*path, key))
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        for index, parts in enumerate(zip(actual, expected, strict=False)):
            assert_same(*parts, (*path, index))
    raise AssertionError(f"{path} is {actual!r:.500} and not {expected!r:.500}")
