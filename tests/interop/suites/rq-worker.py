# requires: rq==3.1.0 redis==8.2.1
"""RQ: a forking worker runs queued jobs, and their results come back through streams."""

import os
import unittest

from redis import Redis
from rq import Queue, Retry, Worker


class Jobs(unittest.TestCase):
    def setUp(self):
        connection = self.enterContext(
            Redis("127.0.0.1", int(os.environ["STANDALONE_PORT"]))
        )
        connection.flushall()
        self.queue = Queue(connection=connection)
        self.worker = Worker([self.queue], connection=connection)

    def work(self):
        self.worker.work(burst=True, logging_level="CRITICAL")

    def test_results_and_dependencies(self):
        jobs = [self.queue.enqueue("operator.mul", number, 2) for number in range(5)]
        last = self.queue.enqueue("operator.add", "do", "ne", depends_on=jobs)
        self.assertEqual(last.get_status(), "deferred")
        self.work()
        self.assertEqual(
            [job.return_value() for job in [*jobs, last]], [0, 2, 4, 6, 8, "done"]
        )
        self.assertEqual(self.queue.finished_job_registry.count, 6)

    def test_a_job_fails_after_its_retries(self):
        job = self.queue.enqueue("operator.truediv", 1, 0, retry=Retry(max=2))
        self.work()
        job.refresh()
        self.assertEqual(job.retries_left, 0)
        self.assertIn("ZeroDivisionError", job.latest_result().exc_string)
        self.assertEqual(self.queue.failed_job_registry.get_job_ids(), [job.id])


unittest.main()
