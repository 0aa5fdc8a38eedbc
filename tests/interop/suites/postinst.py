"""The package's postinst, in namespaces of its own, with stand-ins for the service manager."""

import os
import subprocess
import tempfile
from pathlib import Path

DEPLOY = Path(__file__).resolve().parents[3] / "deploy"

STAND_INS = {
    "getent": "",
    "chown": "",
    "chmod": "",
    "systemctl": '[ "$2 $3" = "is-enabled $ENABLED" ]',
    "deb-systemd-invoke": 'echo "invoked $*"',
}

# The machine's own /etc, /run and ports are out of its reach.
INSTALL = """
mount -t tmpfs none /run && mkdir -p /run/systemd/system
mount --bind "$DPKG_ROOT/etc" /etc
if [ -n "$LISTENS" ]; then
    exec perl -MIO::Socket::INET -e '
        $socket = IO::Socket::INET->new(LocalPort => $ENV{LISTENS}, Listen => 1) or die;
        exit system(@ARGV) >> 8' sh "$@"
fi
exec sh "$@"
"""


def prepare(root: Path) -> None:
    for directory in ["stand-ins", "etc/slotcache", "lib/systemd/system"]:
        (root / directory).mkdir(parents=True)
    for name, script in STAND_INS.items():
        (root / "stand-ins" / name).write_text(f"#!/bin/sh\n{script}\n")
        (root / "stand-ins" / name).chmod(0o755)
    for name, directory in [
        ("slotcache.conf", "etc/slotcache"),
        ("slotcache.service", "lib/systemd/system"),
    ]:
        (root / directory / name).write_text((DEPLOY / name).read_text())


def configure(root: Path, old_version: str, **machine: str) -> str:
    isolated = ["unshare", "--map-root-user", "--mount", "--net"]
    script = [DEPLOY / "debian/postinst", "configure", old_version]
    variables = {
        "PATH": f"{root}/stand-ins:{os.environ['PATH']}",
        "DPKG_ROOT": str(root),
        "DPKG_MAINTSCRIPT_PACKAGE": "slotcache",
    }
    command = [*isolated, "sh", "-ec", INSTALL, "install", *script]
    return subprocess.check_output(command, env=variables | machine, text=True)


for machine, is_free in [
    ({}, True),
    ({"LISTENS": "6380"}, True),
    ({"LISTENS": "6379"}, False),
    ({"ENABLED": "redis-server.service"}, False),
    ({"ENABLED": "valkey-server.service"}, False),
]:
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        link = root / "etc/systemd/system/multi-user.target.wants/slotcache.service"
        prepare(root)
        said = configure(root, "", **machine)
        assert ("invoked start" in said) == is_free, (machine, said)
        assert ("neither started nor enabled" in said) != is_free, (machine, said)
        assert link.is_symlink() == is_free, machine
        configure(root, "0.1.0", **machine)
        assert link.is_symlink() == is_free, f"an upgrade changed it: {machine}"
