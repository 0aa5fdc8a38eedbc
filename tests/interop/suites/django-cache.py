# requires: django==5.2.20 redis==8.2.1
"""Django's Redis cache backend, and the sessions that it keeps there."""

import os
import unittest

from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import cache

BACKEND = {
    "BACKEND": "django.core.cache.backends.redis.RedisCache",
    "LOCATION": f"redis://127.0.0.1:{os.environ['STANDALONE_PORT']}/1",
    "TIMEOUT": 3600,
}
settings.configure(CACHES={"default": BACKEND}, SECRET_KEY="suite")


class Cache(unittest.TestCase):
    def setUp(self):
        cache.clear()

    def test_single_values(self):
        self.assertEqual([cache.add("n", 1), cache.add("n", 5)], [True, False])
        self.assertEqual([cache.incr("n", 9), cache.decr("n")], [10, 9])
        self.assertEqual(cache.get_or_set("page", {"title": "é"}), {"title": "é"})
        self.assertEqual(
            [cache.touch("page", None), cache.touch("none")], [True, False]
        )
        self.assertEqual(cache.incr_version("page"), 2)
        self.assertEqual(
            [cache.has_key("page"), cache.has_key("page", version=2)], [False, True]
        )
        cache.touch("n", 0)
        self.assertIsNone(cache.get("n"))

    def test_many_values_span_the_shards(self):
        pages = {f"page:{number}": [number] for number in range(100)}
        cache.set_many(pages)
        self.assertEqual(cache.get_many([*pages, "none"]), pages)
        cache.delete_many(list(pages)[1:])
        self.assertEqual(cache.get_many(pages), {"page:0": [0]})

    def test_a_session(self):
        session = SessionStore()
        session["cart"] = [1, 2]
        session.save()
        old_key = session.session_key
        session.cycle_key()
        self.assertEqual(SessionStore(session.session_key)["cart"], [1, 2])
        self.assertFalse(session.exists(old_key))


unittest.main()
