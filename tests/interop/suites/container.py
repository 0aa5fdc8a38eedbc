"""The image's files, run as the Kubernetes example says, in namespaces and with no container engine."""

# requires: kubernetes-validate==1.37.0 redis==8.2.1

import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import kubernetes_validate
import redis
import yaml
from rig.servers import reserve_port

PROJECT = Path(__file__).resolve().parents[3]
MANIFESTS = list(
    yaml.safe_load_all((PROJECT / "deploy/container/kubernetes.yml").read_text())
)
POD = MANIFESTS[1]["spec"]["template"]["spec"]
CONTAINER = POD["containers"][0]
MB = 1 << 20

# A read-only root with one volume, and a user with no privileges.
ENTER = """
root=$1 && shift
mount --bind "$root" "$root"
mount --bind "$root/../state/data" "$root/data"
mount --rbind /proc "$root/proc"
mount -o remount,bind,ro "$root"
exec unshare --map-user=$USER_ID --map-group=$USER_ID --root="$root" "$@"
"""


class Container:
    def __init__(self, image: Path) -> None:
        make_root = PROJECT / "deploy/container/make-root"
        subprocess.run([make_root, os.environ["SLOTCACHE"], image], check=True)
        self.root, self.port = image / "root", reserve_port()
        recipe = (PROJECT / "Dockerfile").read_text()
        user = re.search(r"^USER (\d+)", recipe, re.MULTILINE)[1]
        assert int(user) == POD["securityContext"]["runAsUser"]
        settings = re.search(r"^ENV (.*)", recipe, re.MULTILINE)[1].split()
        self.variables = {
            **dict(setting.split("=") for setting in settings),
            **{variable["name"]: variable["value"] for variable in CONTAINER["env"]},
            "USER_ID": user,
            "SLOTCACHE_BIND": "127.0.0.1",
            "SLOTCACHE_PORT": str(self.port),
            "SLOTCACHE_METRICS_PORT": str(reserve_port()),
            "SLOTCACHE_SERVICE_HOST": "as Kubernetes sets it",
        }
        for directory in ["data", "proc"]:
            (self.root / directory).mkdir()
        self.mount(self.variables["SLOTCACHE_REQUIREPASS_FILE"], "sesame\n")
        self.mount("/sys/fs/cgroup/memory.high", f"{400 * MB}\n")

    def limit_cpus(self, microseconds: int) -> None:
        """In each 100 ms, as both versions of cgroups say it."""
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers:
                self.mount(f"/sys/fs/cgroup{group}/cgroup.controllers", "cpu\n")
                self.mount(f"/sys/fs/cgroup{group}/cpu.max", f"{microseconds} 100000\n")
            elif "cpu" in controllers.split(","):
                files = f"/sys/fs/cgroup/cpu{group}/cpu.cfs"
                self.mount(f"{files}_quota_us", f"{microseconds}\n")
                self.mount(f"{files}_period_us", "100000\n")

    def mount(self, path: str, text: str) -> None:
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def run(self, *command: str) -> subprocess.Popen:
        isolated = ["unshare", "--map-root-user", "--mount"]
        enter = ["/bin/sh", "-ec", ENTER, "enter", self.root]
        return subprocess.Popen([*isolated, *enter, *command], env=self.variables)

    def passes(self, probe: str) -> bool:
        return self.run(*CONTAINER[probe]["exec"]["command"]).wait() == 0

    def start(self, *arguments: str) -> subprocess.Popen:
        server = self.run("slotcache", *arguments)
        while not self.passes("readinessProbe"):
            assert server.poll() is None
            time.sleep(0.1)
        return server

    def client(self, password: str | None = "sesame") -> redis.Redis:
        return redis.Redis("127.0.0.1", self.port, password=password)


def check_first_run(container: Container, server: subprocess.Popen) -> None:
    assert container.passes("livenessProbe")
    try:
        container.client(None).get("a")
        raise AssertionError("it needs no password")
    except redis.AuthenticationError:
        pass
    assert container.client().info()["maxmemory"] == 300 * MB
    assert container.client().set("a", "1")
    assert container.client().info("shards")["shard0"]["cpu"] >= 0
    container.limit_cpus(50_000)
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{server.pid}/status").read_text()


def check_restart(container: Container, _: subprocess.Popen) -> None:
    assert container.client().get("a") == b"1"
    assert container.client().info()["maxmemory"] == 64 * MB
    shards = container.client().info("shards")
    assert "shard1" not in shards
    assert (shards["shard0"]["cpu"] == -1) == (len(os.sched_getaffinity(0)) > 1)


for manifest in MANIFESTS:
    kubernetes_validate.validate(manifest, "1.33", strict=True)

with tempfile.TemporaryDirectory() as directory:
    container = Container(Path(directory))
    for arguments, check in [
        ([], check_first_run),
        (["redis-server", "--maxmemory", "64Mi"], check_restart),
    ]:
        server = container.start(*arguments)
        try:
            check(container, server)
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
        assert not container.passes("livenessProbe")
