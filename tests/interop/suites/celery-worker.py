# requires: celery==5.7.0 kombu==5.7.0 packaging==26.4 redis==8.2.1
"""A Celery worker, with slotcache as its broker and its result backend."""

import os
import unittest

from celery import Celery, chord
from celery.contrib.testing.worker import start_worker

DEADLINE_SECONDS = 120
URL = f"redis://127.0.0.1:{os.environ['STANDALONE_PORT']}"
app = Celery("suite", broker=f"{URL}/0", backend=f"{URL}/1")


@app.task(throws=(ZeroDivisionError,))
def divide(number, by):
    return number // by


@app.task
def total(numbers):
    return sum(numbers)


class Tasks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        worker = start_worker(
            app, perform_ping_check=False, shutdown_timeout=DEADLINE_SECONDS
        )
        cls.enterClassContext(worker)

    def test_a_chain(self):
        result = (divide.s(100, 5) | divide.s(2)).apply_async(priority=6)
        self.assertEqual(result.get(DEADLINE_SECONDS), 10)

    def test_a_chord(self):
        result = chord(divide.s(2 * number, 2) for number in range(20))(total.s())
        self.assertEqual(result.get(DEADLINE_SECONDS), 190)

    def test_a_failure(self):
        with self.assertRaises(ZeroDivisionError):
            divide.delay(1, 0).get(DEADLINE_SECONDS)

    def test_a_broadcast(self):
        # The worker may not have subscribed yet, and a broadcast does not wait for it.
        pings = (app.control.ping(timeout=2**n / 4, limit=1) for n in range(9))
        replies = next(filter(None, pings))
        self.assertEqual([*replies[0].values()], [{"ok": "pong"}])


unittest.main()
