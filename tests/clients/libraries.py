"""Real work through redis-py and Django. Usage: libraries.py PORT SCENARIO"""

import sys
import threading
import time

import django
import redis
from django.conf import settings
from django.core.cache import cache
from redis.cache import CacheConfig

HOST, PORT = "127.0.0.1", int(sys.argv[1])


def connect(**options):
    return redis.Redis(HOST, PORT, decode_responses=True, **options)


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def commands(protocol):
    client = connect(protocol=protocol)
    assert client.set("greeting", "héllo", ex=100)
    assert (client.get("greeting"), client.ttl("greeting") > 90) == ("héllo", True)
    client.hset("user", mapping={"name": "ada", "visits": 1})
    assert client.hgetall("user") == {"name": "ada", "visits": "1"}
    client.zadd("scores", {"a": 1.5, "b": 2})
    ranked = client.zrange("scores", 0, -1, withscores=True)
    assert [tuple(pair) for pair in ranked] == [("a", 1.5), ("b", 2.0)]

    def double_visits(pipeline):
        visits = int(pipeline.hget("user", "visits"))
        pipeline.multi()
        pipeline.hset("user", "visits", visits * 2)

    client.transaction(double_visits, "user")
    add = client.register_script("return redis.call('hincrby', KEYS[1], 'visits', ARGV[1])")
    assert add(keys=["user"], args=[5]) == 7
    assert set(client.scan_iter(count=1)) == {"greeting", "user", "scores"}

    subscriber = client.pubsub()
    subscriber.psubscribe("news.*")
    messages = subscriber.listen()
    assert next(messages)["type"] == "psubscribe"
    assert client.publish("news.today", "rain") == 1
    assert next(messages)["data"] == "rain"


def lock():
    client = connect()

    def add_under_lock():
        for _ in range(20):
            with client.lock("lock", timeout=60, sleep=0.001) as held:
                held.extend(1)
                client.set("total", int(client.get("total") or 0) + 1)

    threads = [threading.Thread(target=add_under_lock) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (client.get("total"), client.exists("lock")) == ("80", 0)


def client_side_cache():
    reader, writer = connect(protocol=3, cache_config=CacheConfig()), connect()
    writer.set("price", "1")
    assert reader.get("price") == "1"
    hits = writer.info("stats")["keyspace_hits"]
    assert reader.get("price") == "1"
    assert writer.info("stats")["keyspace_hits"] == hits, "the second read reached the server"
    writer.set("price", "2")
    wait_until(lambda: reader.get("price") == "2")


def cluster():
    client = redis.RedisCluster(HOST, PORT, decode_responses=True)
    values = {f"key:{number}": str(number) for number in range(100)}
    client.mset_nonatomic(values)
    assert client.mget_nonatomic(list(values)) == list(values.values())
    client.mset({"{cart}:a": 1, "{cart}:b": 2})
    add = "return redis.call('get', KEYS[1]) + redis.call('get', KEYS[2])"
    assert client.eval(add, 2, "{cart}:a", "{cart}:b") == 3
    assert len(set(client.scan_iter())) == 102


def django_cache():
    backend = "django.core.cache.backends.redis.RedisCache"
    location = f"redis://{HOST}:{PORT}/1"
    settings.configure(CACHES={"default": {"BACKEND": backend, "LOCATION": location}})
    django.setup()
    cache.set_many({"page": {"title": "Home"}, "views": 1}, timeout=100)
    assert not cache.add("views", 5)
    assert cache.incr("views") == 2
    assert cache.get_many(["page", "views", "absent"]) == {"page": {"title": "Home"}, "views": 2}
    assert cache.touch("page", 1)
    wait_until(lambda: cache.get("page") is None)
    cache.clear()
    assert cache.get_or_set("views", 9) == 9


SCENARIOS = {
    "resp2": lambda: commands(2),
    "resp3": lambda: commands(3),
    "lock": lock,
    "client-side-cache": client_side_cache,
    "cluster": cluster,
    "django": django_cache,
}
SCENARIOS[sys.argv[2]]()
