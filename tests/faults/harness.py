"""What the scenarios share: a client, a server that they own, and the runner.

Every process and folder is registered with the scenario's `Scene`, which ends them whatever
happens. Servers listen on loopback only.
"""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MB = 1 << 20
PATIENCE_S = 120.0
LIBC = ctypes.CDLL(None, use_errno=True)
PR_SET_PDEATHSIG = 1

Word = bytes | str | int


class Failure(Exception):
    """The binary broke a promise."""


class Unavailable(Exception):
    """This machine cannot run the scenario."""


class Error(str):
    """An error reply."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Failure(complaint)


def wait_until(condition: Callable[[], object], what: str, limit_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + limit_s
    while not condition():
        require(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.005)


def encode(*words: Word) -> bytes:
    parts = (word if isinstance(word, bytes) else str(word).encode() for word in words)
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def receive(self) -> Any:
        line = self.input.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        kind, rest = line[:1], line[1:-2]
        if kind == b"+":
            return rest.decode()
        if kind == b"-":
            return Error(rest.decode(errors="replace"))
        number = int(rest)
        if kind == b":":
            return number
        if number < 0:
            return None
        if kind == b"$":
            return self.input.read(number + 2)[:-2]
        return [self.receive() for _ in range(number)]

    def ask(self, *words: Word) -> Any:
        """The reply, which may be an `Error`."""
        self.send(encode(*words))
        return self.receive()

    def do(self, *words: Word) -> Any:
        reply = self.ask(*words)
        require(not isinstance(reply, Error), f"{words[0]!r} failed: {reply!s:.300}")
        return reply

    def pipeline(self, commands: Iterable[tuple[Word, ...]]) -> list[Any]:
        requests = [encode(*command) for command in commands]
        self.send(b"".join(requests))
        return [self.receive() for _ in requests]

    def set_all(self, requests: bytes, count: int) -> None:
        """Sends commands that each answer OK, without the cost of parsing the replies."""
        self.send(requests)
        replies = self.input.read(5 * count)
        require(replies == b"+OK\r\n" * count, f"a write failed: {replies.strip(b'+OK')[:200]!r}")

    def info(self, name: str) -> str:
        lines = self.do("INFO").decode().splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)[name]


class Refusal(Exception):
    """The server stopped instead of serving. The argument is all that it printed."""


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def connect(self) -> Client:
        return Client(self.port)

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def wait_for_data(self) -> None:
        def is_ready() -> bool:
            if (status := self.process.poll()) is not None:
                output = self.output()
                require(status > 0 and "panicked" not in output, f"the server died:\n{output}")
                raise Refusal(output)
            with contextlib.suppress(OSError), self.connect() as client:
                return not isinstance(client.ask("DBSIZE"), Error)
            return False

        wait_until(is_ready, "the server has loaded its data", 600)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        require(self.process.wait(PATIENCE_S) == 0, f"a clean stop failed:\n{self.output()}")

    def memory_bytes(self, name: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(name)) * 1024

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Scene:
    """One run of one scenario."""

    binary: Path
    root: Path
    ports: Iterator[int]
    random: random.Random
    scale: float
    cleanup: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def new_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.root)) / name

    def spawn(
        self, command: list[Any], limits: dict[int, int] | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        """`limits` are resource limits. The process also ends if this one is killed."""

        def prepare() -> None:
            LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            for kind, limit in (limits or {}).items():
                resource.setrlimit(kind, (limit, limit))

        process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, preexec_fn=prepare, **options
        )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        return process

    def launch(self, folder: Path, *options: Word, **keywords: Any) -> Server:
        """Starts a server. The keywords are those of `spawn`."""
        port, log = next(self.ports), self.new_path("output")
        command = [self.binary, "serve", "--bind", "127.0.0.1", "--port", port, "--dir", folder]
        with log.open("wb") as output:
            process = self.spawn([*command, *options], stdout=output, stderr=output, **keywords)
        return Server(process, port, log)

    def serve(self, folder: Path, *options: Word, **keywords: Any) -> Server:
        """Like `launch`, but waits until the data is served, or raises `Refusal`."""
        server = self.launch(folder, *options, **keywords)
        server.wait_for_data()
        return server

    def tool(self, *arguments: Any) -> tuple[int, str]:
        """Runs a subcommand, and returns its exit code and all that it printed."""
        process = self.spawn(
            [self.binary, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        output = process.communicate(timeout=PATIENCE_S)[0].decode(errors="replace")
        require(process.returncode in (0, 1, 2), f"`perdure {arguments[0]}` died:\n{output}")
        return process.returncode, output

    def run(self, *arguments: Any) -> None:
        """Like `tool`, for a subcommand that must succeed."""
        status, output = self.tool(*arguments)
        require(status == 0, f"`perdure {arguments[0]}` failed:\n{output}")


def free_ports(first: int, last: int) -> Iterator[int]:
    while True:
        for port in range(first, last + 1):
            with contextlib.suppress(OSError):
                socket.create_server(("127.0.0.1", port)).close()
                yield port


Scenario = Callable[[Scene], str]


def main(description: str | None, scenarios: list[Scenario]) -> None:
    """Exits with 0 if all scenarios passed, 1 if one failed, and else 2 if one could not run."""
    by_name = {scenario.__name__.replace("_", "-"): scenario for scenario in scenarios}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path, help="the perdure to test")
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(by_name)}; else all")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--scale", type=float, default=1, help="multiplies counts and durations")
    parser.add_argument("--ports", default="24000-24999", help="the loopback ports to use")
    options = parser.parse_intermixed_args()
    if unknown := set(options.scenarios) - set(by_name):
        parser.error(f"no scenario is called {', '.join(unknown)}")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)

    print(f"seed {options.seed}", flush=True)
    ports = free_ports(*map(int, options.ports.split("-")))
    verdicts = set()
    for name in options.scenarios or by_name:
        with tempfile.TemporaryDirectory(prefix="perdure-faults-") as root:
            chance = random.Random(f"{options.seed} {name}")
            scene = Scene(options.binary.resolve(), Path(root), ports, chance, options.scale)
            verdict, result = play(by_name[name], scene)
        verdicts.add(verdict)
        print(f"{verdict:7} {name}: {result}", flush=True)
    sys.exit(1 if "FAILED" in verdicts else 2 if "NOT RUN" in verdicts else 0)


def play(scenario: Scenario, scene: Scene) -> tuple[str, str]:
    with scene.cleanup:
        try:
            return "ok", scenario(scene)
        except Unavailable as reason:
            return "NOT RUN", str(reason)
        except Exception:
            return "FAILED", traceback.format_exc()
