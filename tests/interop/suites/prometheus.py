"""Prometheus's tools against the rules, the dashboard and /metrics, and redis_exporter."""

# requires: redis==8.2.1

import contextlib
import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import redis
from rig.servers import reserve_port

MONITORING = Path(__file__).resolve().parents[3] / "deploy" / "monitoring"


@contextlib.contextmanager
def running(*command: str, log: IO[str] | None = None) -> Iterator[None]:
    with subprocess.Popen(command, stderr=log) as process:
        try:
            yield
        finally:
            process.terminate()


def scrape(port: int) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with contextlib.suppress(urllib.error.URLError):
            return direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        time.sleep(0.1)
    raise TimeoutError(port)


def check_rules() -> None:
    subprocess.run(
        ["promtool", "check", "rules", MONITORING / "alerts.yml"], check=True
    )
    subprocess.run(
        ["promtool", "test", "rules", MONITORING / "alerts.test.yml"], check=True
    )


def check_dashboard() -> None:
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, query in enumerate(queries)
    ]
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"groups": [{"name": "dashboard", "rules": rules}]}, file)
        file.flush()
        subprocess.run(["promtool", "check", "rules", file.name], check=True)


def check_exporter(port: int) -> None:
    web_port = reserve_port()
    flags = [
        f"-redis.addr=127.0.0.1:{port}",
        f"-web.listen-address=127.0.0.1:{web_port}",
    ]
    with tempfile.TemporaryFile("w+") as log:
        with running("prometheus-redis-exporter", *flags, log=log):
            lines = scrape(web_port).splitlines()
        log.seek(0)
        assert "level=error" not in (text := log.read()), text
    for expected in [
        "redis_up 1",
        'redis_exporter_last_scrape_error{err=""} 0',
        'redis_db_keys{db="db0"} 2',
        'redis_commands_total{cmd="mset"} 1',
    ]:
        assert expected in lines, expected


check_rules()
check_dashboard()
port, shard_port, metrics_port = reserve_port(), reserve_port(), reserve_port()
flags = [
    f"--port={port}",
    f"--metrics-port={metrics_port}",
    "--slowlog-log-slower-than=0",
]
with running(
    os.environ["SLOTCACHE"], *flags, "--shards=1", f"--shard-base-port={shard_port}"
):
    scrape(metrics_port)
    redis.Redis("127.0.0.1", port).mset({"a": 1, "b": 2})
    page = scrape(metrics_port)
    subprocess.run(["promtool", "check", "metrics"], input=page, text=True, check=True)
    check_exporter(port)
    check_exporter(shard_port)
