"""The units, and socket activation, with systemd's own tools. No service manager need run."""

# requires: redis==8.2.1

import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import redis
from rig.servers import reserve_port, wait_until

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
    instance = (DEPLOY / "slotcache@.service").read_text()
    for setting in ["WorkingDirectory", "StateDirectory"]:
        assert re.search(f"\n{setting}=.*%i", instance), "instances share a snapshot"


def listen_as_manager(scratch: Path) -> socket.socket:
    manager = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    manager.bind(f"\0{scratch}")
    manager.settimeout(60)
    return manager


def check_announced_port(port: int) -> None:
    """Sentinel learns of a replica's port from its master."""
    client = redis.Redis("127.0.0.1", port)
    assert client.info()["tcp_port"] == port
    assert client.config_get("port") == {"port": str(port)}
    master = redis.Redis("127.0.0.1", int(os.environ["REDIS_PORT"]))
    master.config_set("repl-diskless-sync-delay", 0)
    master.set("a", "1")
    client.replicaof("127.0.0.1", os.environ["REDIS_PORT"])
    wait_until(lambda: client.info()["master_link_status"] == "up", "it follows")
    assert master.info()["slave0"]["port"] == port
    client.replicaof("no", "one")


def check_activation(scratch: Path) -> None:
    manager = listen_as_manager(scratch)
    port, metrics_port, path = reserve_port(), reserve_port(), scratch / "cache.sock"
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
        check_announced_port(port)
        assert redis.Redis(unix_socket_path=str(path)).get("a") == b"1"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{metrics_port}/healthz").read() == b"ok\n"
    finally:
        server.terminate()
    while manager.recv(256) != b"STOPPING=1\n":
        pass
    assert server.wait() == 0
    assert path.exists(), "the socket's file is the manager's to remove"


def check_warm_start(scratch: Path) -> None:
    """Restarts on the snapshot that `check_activation` has left in the working directory."""
    manager = listen_as_manager(scratch)
    path = scratch / "warm.sock"
    server = subprocess.Popen(
        [SLOTCACHE, "--port=0", f"--unixsocket={path}"],
        env={**os.environ, "NOTIFY_SOCKET": f"@{scratch}"},
    )
    try:
        assert re.fullmatch(
            rb"STATUS=loading: .*\nEXTEND_TIMEOUT_USEC=\d+\n", manager.recv(256)
        )
        while (message := manager.recv(256)).startswith(b"STATUS=loading: "):
            pass
        assert message.startswith(b"READY=1\nSTATUS=1 keys, "), message
        assert redis.Redis(unix_socket_path=str(path)).get("a") == b"1"
    finally:
        server.terminate()
    assert server.wait() == 0


with tempfile.TemporaryDirectory() as directory:
    check_units(Path(directory))
    check_activation(Path(directory))
    check_warm_start(Path(directory))
