"""The units, and socket activation, with systemd's own tools. No service manager need run."""

# requires: redis==8.2.1

import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import redis

SLOTCACHE = os.environ["SLOTCACHE"]
DEPLOY = Path(__file__).resolve().parents[3] / "deploy"


def check_units(scratch: Path) -> None:
    for unit in [*DEPLOY.glob("*.service"), DEPLOY / "slotcache.socket"]:
        text = unit.read_text().replace("/usr/bin/slotcache", SLOTCACHE)
        (scratch / unit.name).write_text(text)
    for name in ["slotcache.service", "slotcache@.service", "slotcache.socket"]:
        verify = ["systemd-analyze", "verify", scratch / name]
        result = subprocess.run(verify, capture_output=True, text=True, check=False)
        assert result.returncode == 0 and "slotcache" not in result.stderr, (
            result.stderr
        )
    for unit in DEPLOY.glob("*.service"):
        score = [
            "systemd-analyze",
            "security",
            "--offline=true",
            "--threshold=12",
            unit,
        ]
        subprocess.run(score, stdout=subprocess.DEVNULL, check=True)
    shared = {
        unit.read_text().split("Type=notify")[1] for unit in DEPLOY.glob("*.service")
    }
    assert len(shared) == 1, "the two services' sandboxes differ"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def check_activation(scratch: Path) -> None:
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(f"\0{scratch}")
    manager.settimeout(60)
    port, metrics_port, path = free_port(), free_port(), scratch / "cache.sock"
    server = subprocess.Popen(
        [
            "systemd-socket-activate",
            f"--listen=127.0.0.1:{port}",
            f"--listen=127.0.0.1:{metrics_port}",
            f"--listen={path}",
            f"--setenv=NOTIFY_SOCKET=@{scratch}",
            SLOTCACHE,
            # It is taken, so the server starts only if the passed socket replaces it.
            f"--port={os.environ['STANDALONE_PORT']}",
            f"--metrics-port={metrics_port}",
        ]
    )
    try:
        while not path.exists():
            assert server.poll() is None
            time.sleep(0.01)
        # The connection that starts the server is served.
        assert redis.Redis("127.0.0.1", port, socket_timeout=60).set("a", "1")
        assert manager.recv(256).startswith(b"READY=1\n")
        assert redis.Redis(unix_socket_path=str(path)).get("a") == b"1"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{metrics_port}/healthz").read() == b"ok\n"
    finally:
        server.terminate()
    while manager.recv(256) != b"STOPPING=1\n":
        pass
    assert server.wait() == 0
    assert path.exists(), "the socket's file is the manager's to remove"


with tempfile.TemporaryDirectory() as directory:
    check_units(Path(directory))
    check_activation(Path(directory))
