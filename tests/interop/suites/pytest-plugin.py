"""pytest-redis, which checks the version of a server and starts it with Redis's flags."""

# requires: pytest-redis==5.0.1

import os
import sys

import pytest


def test_the_fixture_serves(redisdb) -> None:
    assert redisdb.set("a", "1") and redisdb.get("a") == b"1"
    assert "slotcache_version" in redisdb.info()


if __name__ == "__main__":
    executable = f"--redis-exec={os.environ['SLOTCACHE']}"
    sys.exit(pytest.main([__file__, "--quiet", "-pno:cacheprovider", executable]))
