"""Writes of every type whose result follows from their number, so that any wrong byte shows."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from harness import Client, Error, Server, Word, require

WINDOW = 150
FAR_DEADLINE_MS = 4_102_444_800_000


@dataclass
class Ledger:
    """One writer's keys. A step is one transaction."""

    name: str
    acknowledged: int = 0
    sent: int = 0
    # The most steps that another client has read.
    seen: int = 0
    # The error with which the server refused the latest step.
    refusal: str = ""

    def item(self, step: int) -> bytes:
        size = 9000 if step % 16 == 0 else 100
        return hashlib.shake_128(f"{self.name} {step}".encode()).digest(size)

    def commands(self, step: int) -> list[tuple[Word, ...]]:
        name, gone = self.name, step - WINDOW
        return [
            ("MULTI",),
            ("INCR", f"{name}:steps"),
            ("SET", f"{name}:{step}", self.item(step), "PXAT", FAR_DEADLINE_MS + step),
            ("RPUSH", f"{name}:list", step),
            ("HSET", f"{name}:hash", step, -step),
            ("SADD", f"{name}:set", step),
            ("SREM", f"{name}:set", gone),
            ("ZADD", f"{name}:zset", step, f"m{step}"),
            ("XADD", f"{name}:stream", "MAXLEN", WINDOW, f"{step}-1", "step", step),
            ("EXEC",),
        ]

    def write(self, client: Client, steps: int = 1) -> bool:
        """Returns whether all steps were acknowledged."""
        for _ in range(steps):
            self.sent = self.acknowledged + 1
            replies = client.pipeline(self.commands(self.sent))
            self.refusal = next((it for it in replies if isinstance(it, Error)), "")
            if self.refusal:
                self.sent = self.acknowledged
                return False
            require(replies[-1][0] == self.sent, f"step {self.sent} gave {replies[-1]}")
            self.acknowledged = self.sent
        return True

    def read(self, client: Client) -> int:
        """How many steps the server holds. Its keys must be exactly what those make."""
        name = self.name
        count = int(client.do("GET", f"{name}:steps") or 0)
        steps = range(1, count + 1)
        numbers = [b"%d" % step for step in steps]

        def expect(what: str, found: Any, expected: Any) -> None:
            require(found == expected, f"WRONG DATA: {name}'s {what} after {count} steps")

        def pairs(*command: Word) -> list[tuple[bytes, bytes]]:
            flat = client.do(*command)
            return list(zip(flat[::2], flat[1::2], strict=True))

        expect("keys", len(client.do("KEYS", f"{name}:*")), count and count + 6)
        if count:
            items = client.do("MGET", *(f"{name}:{step}" for step in steps))
            expect("strings", items, [self.item(step) for step in steps])
            deadlines = client.pipeline(("PEXPIRETIME", f"{name}:{step}") for step in steps)
            expect("deadlines", deadlines, [FAR_DEADLINE_MS + step for step in steps])
        expect("list", client.do("LRANGE", f"{name}:list", 0, -1), numbers)
        expect("hash", dict(pairs("HGETALL", f"{name}:hash")), {n: b"-" + n for n in numbers})
        expect("set", set(client.do("SMEMBERS", f"{name}:set")), set(numbers[-WINDOW:]))
        scores = pairs("ZRANGE", f"{name}:zset", 0, -1, "WITHSCORES")
        expect("sorted set", scores, [(b"m" + n, n) for n in numbers])
        entries = [[n + b"-1", [b"step", n]] for n in numbers[-WINDOW:]]
        expect("stream", client.do("XRANGE", f"{name}:stream", "-", "+"), entries)
        return count

    def verify(self, client: Client) -> None:
        """Requires every step that a client was told of, and goes on from what the server holds."""
        count = self.read(client)
        is_whole = max(self.acknowledged, self.seen) <= count <= self.sent
        require(is_whole, f"LOST WRITES: {count} steps are left of {self}")
        self.acknowledged = self.sent = count


def new_ledgers() -> list[Ledger]:
    return [Ledger(f"writer{number}") for number in range(4)]


def verify_all(server: Server, ledgers: list[Ledger]) -> None:
    with server.connect() as client:
        for ledger in ledgers:
            ledger.verify(client)


def total_steps(ledgers: list[Ledger]) -> int:
    return sum(ledger.acknowledged for ledger in ledgers)


@contextlib.contextmanager
def load(server: Server, ledgers: list[Ledger]) -> Iterator[list[str]]:
    """Writes, reads and saves during the block, and then kills the server. Gives SAVE's replies."""
    ended, saves = threading.Event(), []

    def write(ledger: Ledger) -> None:
        with contextlib.suppress(ConnectionError), server.connect() as client:
            while ledger.write(client) or not ended.wait(0.02):
                pass

    def read() -> None:
        with contextlib.suppress(ConnectionError), server.connect() as client:
            for ledger in itertools.cycle(ledgers):
                ledger.seen = int(client.do("GET", f"{ledger.name}:steps") or 0)

    def save() -> None:
        with contextlib.suppress(ConnectionError), server.connect() as client:
            while not ended.is_set():
                saves.append(client.ask("SAVE"))
                time.sleep(0.03)

    with ThreadPoolExecutor(len(ledgers) + 2) as pool:
        tasks = [
            pool.submit(save),
            pool.submit(read),
            *(pool.submit(write, ledger) for ledger in ledgers),
        ]
        try:
            yield saves
        finally:
            server.kill()
            ended.set()
    for task in tasks:
        task.result()
