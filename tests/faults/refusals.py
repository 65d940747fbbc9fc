"""Requests past each limit, and small ones that ask for a great deal, under a memory cap."""

import contextlib
import resource
import time
from collections.abc import Iterator

from harness import MB, Error, Scene, Server, Word, encode, require

# Of address space, of which an idle server has reserved about 2 GB.
CAP_BYTES = 7168 * MB
QUICK_CPU_S = 10
HUGE = (1 << 63) - 1

SETUP: list[tuple[Word, ...]] = [
    ("SETRANGE", "large", 500_000_000, "x"),
    ("SET", "text", "a" * 100_000),
    ("HSET", "hash", "field", "v" * MB),
    ("SADD", "set", "v" * MB),
    ("ZADD", "zset", 1, "v" * MB),
    ("RPUSH", "list", *["large"] * 10_000),
    ("XADD", "stream", "1-1", "field", "v" * MB),
    ("XGROUP", "CREATE", "stream", "group", 0),
    ("XREADGROUP", "GROUP", "group", "me", "STREAMS", "stream", ">"),
    ("GEOADD", "places", 0, 0, "here"),
]


def script(code: str) -> bytes:
    return encode("EVAL", code, 0)


# A request, and words that its refusal must have.
REFUSED: list[tuple[bytes, str]] = [
    (b"*2\r\n$3\r\nGET\r\n$536870913\r\n", "invalid bulk length"),
    (b"*2147483648\r\n", "invalid multibulk length"),
    (b"*1\r\n*1\r\n", "expected '$'"),
    (b"x" * 70_000, "too big inline request"),
    (encode("KEYS", "*" + "a" * 8192), "longer than 8192"),
    (encode("PSUBSCRIBE", "*" + "a" * 8192), "longer than 8192"),
    (encode("SETRANGE", "large", HUGE, "x"), "proto-max-bulk-len"),
    (encode("SETBIT", "large", 1 << 32, 1), "out of range"),
    (encode("BITFIELD", "large", "SET", "u8", f"#{1 << 32}", 1), "out of range"),
    (encode("LCS", "text", "text"), "proto-max-bulk-len"),
    (encode("SRANDMEMBER", "set", -HUGE // 2), "proto-max-bulk-len"),
    (encode("SRANDMEMBER", "set", -100_000), "proto-max-bulk-len"),
    (encode("HRANDFIELD", "hash", -100_000, "WITHVALUES"), "proto-max-bulk-len"),
    (encode("ZRANDMEMBER", "zset", -100_000), "proto-max-bulk-len"),
    (encode("MGET", *["large"] * 1000), "does not fit"),
    (encode("HMGET", "hash", *["field"] * 20_000), "does not fit"),
    (encode("HGETEX", "hash", "FIELDS", 20_000, *["field"] * 20_000), "does not fit"),
    (encode("XREAD", "STREAMS", *["stream"] * 20_000, *[0] * 20_000), "does not fit"),
    (encode("XCLAIM", "stream", "group", "me", 0, *["1-1"] * 20_000), "does not fit"),
    (encode("SORT", "list", "BY", "*", "ALPHA"), "does not fit"),
    (encode("SORT", "list", "BY", "none", "GET", "*"), "does not fit"),
    (encode("SORT", "list", "BY", "none", "GET", "*", "STORE", "out"), "does not fit"),
    (encode("SORT", "list", "BY", "none", *["GET", "#"] * 20_000), "does not fit"),
    (script("return redis.call('MGET', 'large', 'large', 'large', 'large')"), "does not fit"),
    (script("return ('x'):rep(2^31 - 1)"), "lua-memory-limit"),
    (script("local s = 'x' while true do s = s .. s end"), "lua-memory-limit"),
    (script("local t = {} for i = 1, 2^40 do t[i] = ('x'):rep(1e5) .. i end"), "lua-memory-limit"),
    (script("local t = {('x'):rep(1e5)} for i = 1, 60 do t = {t, t} end return t"), "memory"),
    (script("local t = {('x'):rep(1e5)} for i = 1, 60 do t = {t, t} end cjson.encode(t)"), "mem"),
    (script("local s = ('x'):rep(1e6) return s:gsub('.', s)"), "lua-memory-limit"),
    (script("local s = ('x'):rep(1e6) while true do redis.call('SET', 'k', s) end"), "written"),
    (script("return cjson.decode(('['):rep(1e6))"), "nested"),
    (script("local function f() return 1 + f() end return f()"), "stack overflow"),
    (script("return ('a'):rep(3e5):find(('a?'):rep(3e5))"), "too complex"),
    (script("return " + "(" * 100_000 + "1" + ")" * 100_000), "syntax levels"),
]

# A count is no reason to allocate, or to take long.
ANSWERED: list[tuple[Word, ...]] = [
    ("SCAN", 0, "COUNT", HUGE),
    ("HSCAN", "hash", 0, "COUNT", HUGE),
    ("SRANDMEMBER", "set", HUGE),
    ("LRANGE", "list", 0, HUGE),
    ("LPOS", "list", "large", "COUNT", HUGE, "MAXLEN", HUGE),
    ("ZRANGE", "zset", "-inf", "inf", "BYSCORE", "LIMIT", 0, HUGE),
    ("XRANGE", "stream", "-", "+", "COUNT", HUGE),
    ("XPENDING", "stream", "group", "-", "+", HUGE),
    ("XAUTOCLAIM", "stream", "group", "me", 0, 0, "COUNT", 1 << 40),
    ("XINFO", "STREAM", "stream", "FULL", "COUNT", HUGE),
    ("GEOSEARCH", "places", "FROMLONLAT", 0, 0, "BYRADIUS", "1e300", "km", "COUNT", HUGE),
    ("KEYS", "*a" * 4000 + "b"),
    ("SPOP", "set", HUGE),
    ("ZPOPMIN", "zset", HUGE),
    ("LMPOP", 1, "list", "LEFT", "COUNT", HUGE),
]


def refusal_of(server: Server, *pieces: bytes) -> str:
    """The first error among the replies."""
    with server.connect() as client:
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                client.send(piece)
        while not isinstance(reply := client.receive(), Error):
            require(reply in ("OK", "QUEUED"), f"{pieces[0][:80]!r} is not refused")
        return reply


def refusals(scene: Scene) -> str:
    server = scene.serve(
        scene.new_path("data"),
        *("--appendonly", "no", "--save", "", "--busy-reply-threshold", 0),
        limits={resource.RLIMIT_AS: CAP_BYTES},
    )
    times_s: list[tuple[float, str]] = []

    @contextlib.contextmanager
    def quickly(what: object) -> Iterator[None]:
        before_s = server.cpu_s()
        try:
            yield
        except ConnectionError as error:
            time.sleep(0.5)
            error.add_note(f"after {what!r:.100}:\n{server.output()}")
            raise
        took_s = server.cpu_s() - before_s
        times_s.append((took_s, f"{what!r:.100}"))
        require(took_s < QUICK_CPU_S, f"{what!r:.100} took {took_s:.0f} s")

    with server.connect() as client:
        for command in SETUP:
            client.do(*command)
        for request, words in REFUSED:
            with quickly(request):
                refusal = refusal_of(server, request)
            require(words in refusal, f"{request[:100]!r} got {refusal!r:.300}")
        with quickly("a transaction without end"):
            refusal = refusal_of(server, encode("MULTI"), *[encode("SET", "k", "v" * MB)] * 1100)
        require("client-query-buffer-limit" in refusal, refusal)
        # Together, these replies pass the cap.
        with contextlib.ExitStack() as stack:
            crowd = [stack.enter_context(server.connect()) for _ in range(30)]
            for deaf in crowd:
                deaf.send(encode("GET", "large"))
            starts = {deaf.input.readline()[:32] for deaf in crowd}
        require(starts == {b"$500000001\r\n", b"-ERR the reply does not fit in m"}, str(starts))
        for command in ANSWERED:
            with quickly(command):
                client.do(*command)
    slowest = "".join(f"\n{took_s:12.1f} s {what}" for took_s, what in sorted(times_s)[:-4:-1])
    return (
        f"{len(REFUSED) + 1} refused and {len(ANSWERED)} answered, in at most "
        f"{server.memory_bytes('VmHWM') // MB} MB. The most processor time went to:{slowest}"
    )
