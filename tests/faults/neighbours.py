"""Whatever one client, the keys or the clock do, the other clients are served."""

import contextlib
import os
import resource
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import MB, Error, Scene, Server, Unavailable, encode, require, wait_until
from ledger import Ledger, verify_all

# Generous, for a busy machine. The result gives the real figure.
LONGEST_WAIT_S = 3.0
YEAR_S = 365 * 86_400


@contextlib.contextmanager
def bystander(server: Server) -> Iterator[list[float]]:
    """Writes and reads during the block. The list gets the time of each round."""
    ended, waits_s = threading.Event(), []

    def work() -> None:
        with server.connect() as client:
            while not (ended.wait(0.002) and waits_s):
                start = time.monotonic()
                count = client.do("INCR", "bystander")
                require(int(client.do("GET", "bystander")) == count, "a read is wrong")
                waits_s.append(time.monotonic() - start)

    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(work)
        try:
            yield waits_s
        finally:
            ended.set()
    task.result()
    require(max(waits_s) < LONGEST_WAIT_S, f"a client waited for {max(waits_s):.1f} s")


def longest(waits_s: list[float]) -> str:
    return f"another client waited at most {max(waits_s) * 1000:.0f} ms"


def deaf_clients(scene: Scene) -> str:
    """One asks for 100 GB and one subscribes, and neither reads."""
    server = scene.serve(scene.new_path("data"), limits={resource.RLIMIT_AS: 4096 * MB})
    with server.connect() as client, server.connect() as reader, server.connect() as subscriber:
        client.do("SET", "key", "v" * MB)
        subscriber.do("SUBSCRIBE", "news")
        with bystander(server) as waits_s:
            reader.send(encode("GET", "key") * 100_000)
            wait_until(lambda: not client.do("PUBLISH", "news", "v" * MB), "it is closed")
            time.sleep(1)
        require(client.info("client_output_buffer_limit_disconnections") == "1", "not counted")
        require(reader.receive() == b"v" * MB, "the replies are wrong")
    return f"{server.memory_bytes('VmHWM') // MB} MB at most; {longest(waits_s)}"


def idle_connections(scene: Scene) -> str:
    count = scene.scaled(10_000)
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if allowed < count + 200:
        raise Unavailable(f"it needs `ulimit -Hn` to be {count + 200}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    server = scene.serve(scene.new_path("data"), "--maxclients", count + 2)
    before_bytes = server.memory_bytes()
    with server.connect() as client, bystander(server) as waits_s, contextlib.ExitStack() as idle:
        wait_until(lambda: waits_s, "the other client is in")
        for _ in range(count):
            connection = idle.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            connection.sendall(b"PING\r\n")
            require(connection.recv(100) == b"+PONG\r\n", "a connection is refused")
        with server.connect() as one_more:
            require(one_more.receive() == Error("ERR max number of clients reached"), "let in")
        require(client.do("CLIENT", "LIST").count(b"\n") == count + 2, "some are not listed")
        time.sleep(2)
        each_kb = (server.memory_bytes() - before_bytes) / count / 1024
    return f"{count:,} take {each_kb:.0f} KB each; {longest(waits_s)}"


def mass_expiry(scene: Scene) -> str:
    """The keys have one deadline. Their deletions are logged, and outlast a kill."""
    thousands, folder = scene.scaled(1000), scene.new_path("data")
    server = scene.serve(folder)
    with server.connect() as client:
        started = time.time()
        for deadline_ms in (1 << 50, None):
            # The first round shows how long the second will take.
            deadline_ms = deadline_ms or round((time.time() * 3 - started * 2 + 1) * 1000)
            block = b"".join(
                encode("SET", f"@@@@@{n}", n, "PXAT", deadline_ms) for n in range(1000)
            )
            for number in range(thousands):
                client.set_all(block.replace(b"@@@@@", b"%04d:" % number), 1000)
        with bystander(server) as waits_s:
            time.sleep(max(0, deadline_ms / 1000 - time.time()))
            while client.do("DBSIZE") > 1:
                require(time.time() < deadline_ms / 1000 + 120, "the keys are not deleted")
                time.sleep(0.05)
        took_s = time.time() - deadline_ms / 1000
    server.kill()
    with scene.serve(folder).connect() as client:
        require(client.do("DBSIZE") == 1, "keys came back")
    return f"{thousands * 1000:,} keys were gone after {took_s:.1f} s; {longest(waits_s)}"


def clock_jumps(scene: Scene) -> str:
    """Only the server's clock jumps, through libfaketime."""
    library = next(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"), None)
    if not library:
        raise Unavailable("it needs libfaketime")
    folder, shift, ledger = scene.new_path("data"), scene.new_path("shift"), Ledger("writer")
    shift.write_text("+0")
    faked = {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(shift),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    server = scene.serve(folder, "--timeout", 600, "--save", "1 1", env=os.environ | faked)
    shifts_s = (3600, -3600, 10 * YEAR_S, -10 * YEAR_S, 0)
    with server.connect() as client, server.connect() as blocked, bystander(server) as waits_s:
        for shift_s in shifts_s:
            client.do("CLIENT", "PAUSE", 1)
            blocked.send(encode("BLPOP", "nothing", 0.5))
            shift.with_name("next").write_text(f"{shift_s:+}")
            shift.with_name("next").replace(shift)
            require(abs(int(client.do("TIME")[0]) - time.time() - shift_s) < 60, "it did not jump")
            saves = int(client.info("rdb_saves"))
            require(ledger.write(client, 20), ledger.refusal)
            client.do("XADD", "events", "*", "shift", shift_s)
            client.do("SET", "brief", 1, "PX", 50)
            require(blocked.receive() is None, "a wait did not time out")
            wait_until(lambda: not client.do("EXISTS", "brief"), "a key expires")
            wait_until(lambda n=saves: int(client.info("rdb_saves")) > n + 1, "save points apply")
    server.kill()
    server = scene.serve(folder)
    verify_all(server, [ledger])
    server.stop()
    scene.run("check", folder)
    return f"{len(shifts_s)} jumps of up to 20 years; {longest(waits_s)}"
