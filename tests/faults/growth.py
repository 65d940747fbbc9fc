"""Time and memory for each key, with many keys and with five times as many."""

from harness import Scene, encode, require

BLOCK_KEYS = 10_000
# Caches and huge pages cover less of a larger table.
SLACK = 1.5


def costs_per_key(scene: Scene, blocks: int) -> dict[str, float]:
    """Times are the server's processor time, which a busy machine disturbs least."""
    folder, keys = scene.new_path("data"), blocks * BLOCK_KEYS
    options = ("--save", "", "--auto-aof-rewrite-percentage", 0, "--history-max-size", 0)
    server = scene.serve(folder, *options)
    block = b"".join(encode("SET", f"key:@@@@@{n:04}", f"{n:08}") for n in range(BLOCK_KEYS))
    with server.connect() as client:
        for number in range(blocks):
            client.set_all(block.replace(b"@@@@@", b"%05d" % number), BLOCK_KEYS)
        resident_bytes, filled_s = server.memory_bytes(), server.cpu_s()
        client.do("SAVE")
        saved_s = server.cpu_s()
    server.kill()
    server = scene.serve(folder, *options)
    loaded_s = server.cpu_s()
    with server.connect() as client:
        require(client.do("DBSIZE") == keys, "keys are missing")
        require(client.do("GET", f"key:{blocks - 1:05}0007") == b"00000007", "a value is wrong")
    server.kill()
    return {
        "bytes": resident_bytes / keys,
        "ns to write": filled_s * 1e9 / keys,
        "ns to save": (saved_s - filled_s) * 1e9 / keys,
        "ns to load": loaded_s * 1e9 / keys,
    }


def many_keys(scene: Scene) -> str:
    blocks = scene.scaled(1000)
    few, many = costs_per_key(scene, blocks), costs_per_key(scene, 5 * blocks)
    costs = ", ".join(f"{few[name]:.0f} and {many[name]:.0f} {name}" for name in few)
    result = f"each of {blocks * BLOCK_KEYS:,} and {5 * blocks * BLOCK_KEYS:,} keys takes {costs}"
    require(all(many[name] <= few[name] * SLACK for name in few), f"not linear: {result}")
    return result
