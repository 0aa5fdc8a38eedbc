"""Servers that a suite starts for itself, each with a port and a directory of its own."""

import atexit
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"
DEADLINE_SECONDS = 60
EXAMPLES = Path(__file__).resolve().parents[3] / "deploy" / "examples"
SLOTCACHE = [os.environ["SLOTCACHE"], "--shards", "3", "--pin-shards", "no"]
PROMPT = ["--repl-diskless-sync-delay", "0", "--hz", "100", "--loglevel", "warning"]
REDIS = [os.environ["REDIS_SERVER"], *PROMPT]
VALKEY = [os.environ["VALKEY_SERVER"], *PROMPT]


def wait_until(condition, what):
    """Returns the first true result. A server that is down or loading counts as false."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while time.monotonic() < deadline:
        with suppress(redis.ConnectionError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise AssertionError(f"timed out waiting until {what}")


def reserve_port():
    """A socket that is bound but not listening lets a server share the port, and keeps the system
    from giving it to anyone else, even while that server is down. It is held until the suite ends."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    atexit.register(holder.close)
    return holder.getsockname()[1]


def connect(port, **options):
    """A client that neither retries nor interprets replies."""
    client = redis.Redis(
        HOST,
        port,
        protocol=2,
        socket_timeout=DEADLINE_SECONDS,
        retry=Retry(NoBackoff(), 0),
        **options,
    )
    client.response_callbacks.clear()
    return client


class Suite(unittest.TestCase):
    """Whatever a test starts is killed after it."""

    def directory(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def process(self, *command, directory=None):
        return Process(self, command, directory)

    def server(self, program, *flags, directory=None):
        port = reserve_port()
        command = [*program, "--port", port, "--bind", HOST, "--save", "", *flags]
        return self.launch(command, port, directory)

    def launch(self, command, port, directory=None, password=None):
        return Server(self, command, directory, port, password).ready()

    def example(self, name, replacements):
        """A copy of a shipped config, in which only addresses and times differ."""
        text = (EXAMPLES / name).read_text()
        for old, new in replacements.items():
            self.assertIn(old, text)
            text = text.replace(old, str(new))
        self.assertNotIn("192.0.2.", text, "an address is not on this machine")
        copy = self.directory() / Path(name).name
        copy.write_text(text)
        return copy

    def run(self, result):
        """Shows the logs of a test that fails."""
        problems, self.processes = len(result.errors + result.failures), []
        with tempfile.TemporaryDirectory() as self.scratch:
            super().run(result)
            if len(result.errors + result.failures) > problems:
                for process in self.processes:
                    print(
                        "",
                        process.command,
                        process.log()[-4000:],
                        sep="\n",
                        file=sys.stderr,
                    )


class Process:
    def __init__(self, suite, command, directory):
        self.command = list(map(str, command))
        self.directory = directory or suite.directory()
        self.output = suite.directory() / "log"
        self.start()
        suite.addCleanup(self.kill)
        suite.processes.append(self)

    def start(self):
        with self.output.open("a") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.directory, stdout=log, stderr=log
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait(self):
        return self.process.wait(DEADLINE_SECONDS)

    def log(self):
        return self.output.read_text(errors="replace")


class Server(Process):
    def __init__(self, suite, command, directory, port, password):
        super().__init__(suite, command, directory)
        self.port = port
        self.client = suite.enterContext(connect(port, password=password))

    def ready(self):
        def has_loaded():
            assert self.process.poll() is None, f"{self.command[0]} has stopped"
            return self.info().get("loading", "0") == "0"

        wait_until(has_loaded, f"{self.command[0]} is ready")
        return self

    def __call__(self, *words):
        return self.client.execute_command(*words)

    def info(self, *sections):
        lines = self("INFO", *sections).decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def assert_replayed_all(self):
        failure = re.search("(CRITICAL|replaying .* failed).*", self.log())
        assert not failure, failure[0]

    def shut_down(self, *options):
        with suppress(redis.ConnectionError):
            self("SHUTDOWN", *options)
        assert self.wait() == 0

    def await_rewrite(self):
        fields = ["aof_rewrite_in_progress", "aof_rewrite_scheduled"]
        wait_until(
            lambda: set(map(self.info().get, fields)) == {"0"}, "the AOF is rewritten"
        )

    def await_master(self, master):
        """Waits until this server has all that `master` has written so far."""
        wait_until(lambda: self.follows(master), "the link is up")
        offset = master.offset()
        wait_until(lambda: self.offset() >= offset, "the replica has caught up")

    def follows(self, master):
        info = self.info()
        is_up = info.get("master_link_status") == "up"
        return is_up and info["master_replid"] == master.info()["master_replid"]

    def offset(self):
        return int(self.info()["master_repl_offset"])

    def syncs(self):
        """How many full and how many partial ones it has served."""
        info = self.info()
        return int(info["sync_full"]), int(info["sync_partial_ok"])
