"""Resident memory while the same amount of data keeps changing its shape."""

import time

from harness import MB, Client, Scene, encode, require

LIMIT_BYTES = 128 * MB
MINUTES = 20
ROUNDS = 5
# Each round goes through these, a little larger each time, so that no size comes back.
VALUE_BYTES = (60, 3000, 200, 20_000, 700, 120, 150_000, 1400)
TICK_S = 0.1
WRITES_PER_TICK = 1500
BYTES_PER_TICK = 600_000


def churn(scene: Scene) -> str:
    """Random eviction leaves survivors of every size strewn over the allocator's pages."""
    server = scene.serve(
        scene.new_path("data"),
        *("--maxmemory", LIMIT_BYTES, "--maxmemory-policy", "allkeys-random"),
        *("--history-max-size", 0),
    )
    phase_s = MINUTES * 60 * scene.scale / ROUNDS / len(VALUE_BYTES)
    peaks = []
    with server.connect() as client:
        for round_number in range(ROUNDS):
            resident = []
            for size in VALUE_BYTES:
                size = round(size * 1.15**round_number)
                end = time.monotonic() + phase_s
                while (now := time.monotonic()) < end:
                    write_new_keys(scene, client, size)
                    resident.append(server.memory_bytes())
                    time.sleep(max(0, now + TICK_S - time.monotonic()))
            peaks.append(max(resident) // MB)
            mean = sum(resident) // len(resident) // MB
            print(f"        round {round_number + 1}: mean {mean} MB, peak {peaks[-1]}", flush=True)
        evicted = int(client.info("evicted_keys"))
    result = f"peaks of {peaks} MB for {LIMIT_BYTES // MB} MB of data; {evicted:,} keys evicted"
    # The first round fills the server.
    require(max(peaks[2:]) <= peaks[1] * 1.15, f"memory grows: {result}")
    require(max(peaks) * MB <= 3 * LIMIT_BYTES, f"memory is not returned: {result}")
    return result


def write_new_keys(scene: Scene, client: Client, size: int) -> None:
    """A tenth of the bytes go to hashes and lists, and the rest to strings."""
    count = min(WRITES_PER_TICK, BYTES_PER_TICK // size)
    prefix = b"%08x" % scene.random.getrandbits(32)
    value = b"v" * size
    request = encode("SET", prefix + b"####", value).replace(b"####", b"%04d")
    client.set_all(b"".join(request % n for n in range(count)), count)
    elements = max(1, count // 20)
    client.do("HSET", prefix + b"hash", *(word for n in range(elements) for word in (n, value)))
    client.do("RPUSH", prefix + b"list", *[value] * elements)
