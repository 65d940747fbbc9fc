"""A bit flipped in, the removal of, and the truncation of each kind of file."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness import Refusal, Scene, Server, Word, require, wait_until
from ledger import Ledger, verify_all

LOG_HEADER_BYTES = 4096
FRAME_HEADER_BYTES = 72
STEPS_PER_BACKUP = 10
SEAL_START = b"\xf5PF\x02"


@dataclass
class Original:
    """An intact folder, what it holds, and a backup of that."""

    folder: Path
    ledger: Ledger
    repository: Path
    options: tuple[Word, ...] = ()


@dataclass
class Harm:
    file: str
    how: str
    # The bit to flip, or the length to leave.
    at: int = 0

    def on_copy_of(self, scene: Scene, folder: Path) -> Path:
        copy = Path(shutil.copytree(folder, scene.new_path("damaged")))
        path = copy / self.file
        if self.how == "remove":
            path.unlink()
            return copy
        with path.open("r+b") as file:
            if self.how == "truncate":
                file.truncate(self.at)
            else:
                file.seek(self.at // 8)
                byte = file.read(1)[0]
                file.seek(self.at // 8)
                file.write(bytes([byte ^ 1 << self.at % 8]))
        return copy


def used_bytes(path: Path) -> int:
    """Without the zeros that a file is padded with."""
    return len(path.read_bytes().rstrip(b"\0")) or path.stat().st_size


def harms(scene: Scene, folder: Path) -> Iterator[Harm]:
    for path in sorted(folder.iterdir()):
        yield Harm(path.name, "remove")
        if used := used_bytes(path):
            for length in sorted({0, scene.random.randrange(used), path.stat().st_size - 1}):
                yield Harm(path.name, "truncate", length)
            # Headers and footers are small, and would hardly be hit by chance.
            for first, end in ((0, min(used, 40)), (0, used), (max(0, used - 40), used)):
                yield Harm(path.name, "flip", scene.random.randrange(8 * first, 8 * end))


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def newest_segment(folder: Path) -> Path:
    return max(folder.glob("log-*[0-9]"))


def is_sealed(folder: Path) -> bool:
    return SEAL_START in newest_segment(folder).read_bytes().rstrip(b"\0")[-FRAME_HEADER_BYTES:]


def make_original(scene: Scene, ending: str, saves: int, *options: Word) -> Original:
    """Each restart begins a segment."""
    folder, ledger, repository = scene.new_path("data"), Ledger("writer"), scene.new_path("backup")
    for start in range(2):
        server = scene.serve(folder, *options)
        with server.connect() as client:
            for _ in range(0 if start else saves):
                ledger.write(client, 40)
                client.do("SAVE")
            ledger.write(client, 60)
        if start and ending == "kill":
            wait_until(lambda: is_sealed(folder), "the log is sealed")
            server.kill()
        else:
            server.stop()
    # A backup makes its source save, so it is taken from a copy.
    server = scene.serve(Path(shutil.copytree(folder, scene.new_path("data"))), *options)
    scene.run("backup", server.url, repository)
    server.kill()
    return Original(folder, ledger, repository, options)


def steps_in(scene: Scene, folder: Path, ledger: Ledger, *options: Word) -> int:
    server = scene.serve(folder, *options)
    with server.connect() as client:
        steps = ledger.read(client)
        require(client.do("DBSIZE") == (steps and steps + 6), "WRONG DATA: there are other keys")
    server.kill()
    return steps


def require_all(scene: Scene, folder: Path, original: Original) -> None:
    steps = steps_in(scene, folder, original.ledger, *original.options)
    require(steps == original.ledger.acknowledged, f"LOST WRITES: only {steps} steps are left")


def start_after(scene: Scene, original: Original, harm: Harm) -> str:
    folder = harm.on_copy_of(scene, original.folder)
    before = contents(folder)
    try:
        require_all(scene, folder, original)
        outcome = "right data"
    except Refusal as refusal:
        require(contents(folder) == before, "a refusal changed the folder")
        carry_out_remedies(scene, original, harm, folder, str(refusal))
        outcome = "refused"
    shutil.rmtree(folder)
    return outcome


def carry_out_remedies(
    scene: Scene, original: Original, harm: Harm, folder: Path, refusal: str
) -> None:
    if harm.file == "dump.rdb":
        require("move dump.rdb out of the folder" in refusal, f"no remedy is named:\n{refusal}")
        (folder / harm.file).unlink()
        return require_all(scene, folder, original)

    for words in (harm.file, "intact copy", "from a backup", "--repair"):
        require(words in refusal, f"the refusal lacks `{words}`:\n{refusal}")

    repaired = scene.new_path("repaired")
    status, report = scene.tool("check", folder, "--repair", repaired)
    require(status < 2, f"the repair failed:\n{report}")
    if status == 0:
        require_all(scene, repaired, original)
    elif harm.file.startswith("log"):
        steps, least = steps_in(scene, repaired, original.ledger), steps_before(original, harm)
        require(steps >= least, f"the repair kept {steps} of {least} steps:\n{report}")
    else:
        require_true_strings(scene.serve(repaired), original.ledger)
    shutil.rmtree(repaired)

    shutil.copy(original.folder / harm.file, folder)
    require_all(scene, folder, original)


def steps_before(original: Original, harm: Harm) -> int:
    """Those in frames before the damage. Random bytes are stored as they are, so they show."""
    earlier = sorted(path for path in original.folder.glob("log-*") if path.name < harm.file)
    end = harm.at // 8 if harm.how == "flip" else harm.at
    intact = b"".join(map(Path.read_bytes, earlier))
    intact += (original.folder / harm.file).read_bytes()[:end]
    steps = range(original.ledger.acknowledged, 0, -1)
    # The last one's frame may reach into the damage.
    return next((step - 1 for step in steps if original.ledger.item(step) in intact), 0)


def require_true_strings(server: Server, ledger: Ledger) -> None:
    """Lost blocks of a snapshot leave no state that the data had, but what is left is right."""
    with server.connect() as client:
        for key in client.do("KEYS", f"{ledger.name}:[0-9]*"):
            is_true = client.do("GET", key) == ledger.item(int(key.split(b":")[1]))
            require(is_true, f"WRONG DATA: {key!r} after the repair")
    server.kill()


def try_each(scene: Scene, original: Original, all_harms: list[Harm]) -> Counter[str]:
    restored = scene.new_path("restored")
    scene.run("restore", original.repository, restored)
    require_all(scene, restored, original)
    outcomes = Counter[str]()
    for harm in all_harms:
        try:
            outcomes[start_after(scene, original, harm)] += 1
        except Exception as error:
            error.add_note(f"after {harm}, in {sorted(contents(original.folder))}")
            raise
    return outcomes


def summary(outcomes: Counter[str], what: str) -> str:
    require(outcomes["refused"], f"none of the {what} has hit the data")
    counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    return f"{outcomes.total()} {what}: {counts}, 0 wrong"


def damaged_folder(scene: Scene) -> str:
    outcomes = Counter[str]()
    for ending, saves, *options in (
        ("stop", 2, "--dbfilename", "dump.rdb"),
        ("kill", 3, "--history-max-size", 0),
        ("stop", 0, "--appendonly", "no"),
    ):
        original = make_original(scene, ending, saves, *options)
        outcomes += try_each(scene, original, list(harms(scene, original.folder)))
    return summary(outcomes, "faults")


def log_flips(scene: Scene) -> str:
    """The log holds all the data, and each flip is in its frames."""
    original = make_original(scene, "kill", 0)
    segments = sorted(original.folder.glob("log-*"))
    bits = [range(8 * LOG_HEADER_BYTES, 8 * used_bytes(path)) for path in segments]
    picks = scene.random.choices(range(len(bits)), list(map(len, bits)), k=scene.scaled(200))
    flips = [Harm(segments[at].name, "flip", scene.random.choice(bits[at])) for at in picks]
    return summary(try_each(scene, original, flips), "flips")


def unsealed_tail(scene: Scene) -> str:
    """Damage to the last write before a crash looks like a torn write. It must be reported."""

    def crash_before_the_seal() -> bool:
        server = scene.serve(folder)
        with server.connect() as client:
            ledger.write(client, 20)
            server.kill()
        return not is_sealed(folder)

    folder, ledger = scene.new_path("data"), Ledger("writer")
    wait_until(crash_before_the_seal, "a kill comes before the seal")
    segment = newest_segment(folder)
    damaged = Harm(segment.name, "flip", 8 * (used_bytes(segment) - 20)).on_copy_of(scene, folder)
    server = scene.serve(damaged)
    last = ledger.acknowledged
    verify_all(server, [replace(ledger, acknowledged=last - 1, sent=last - 1)])
    [kept] = damaged.glob("*.torn-at-*")
    require(kept.name in server.output(), f"the loss is not reported:\n{server.output()}")
    require(ledger.item(last) in kept.read_bytes(), "the write's bytes are not kept")
    return "only that write is left out; it is reported, and its bytes are kept"


def make_repository(scene: Scene, key: tuple[object, ...]) -> Original:
    """Two bases with log after each. An encrypted one is pruned too, which merges its log."""
    ledger, repository = Ledger("writer"), scene.new_path("backup")
    server = scene.serve(scene.new_path("data"))
    runs = [("--create-key",) if key else (), (), ("--full",), *[()] * (17 if key else 2)]
    with server.connect() as client:
        for options in runs:
            ledger.write(client, STEPS_PER_BACKUP)
            scene.run("backup", server.url, repository, *key, *options)
    server.kill()
    if key:
        scene.run("prune", repository, "--keep", "0s", *key)
        for pattern in ("*.pruned", "*-merged*"):
            require(list(repository.glob(pattern)), f"pruning left no {pattern}")
    return Original(repository, ledger, repository)


def damaged_repository(scene: Scene) -> str:
    outcomes = Counter[str]()
    for key in ((), ("--key-file", scene.new_path("key"))):
        original = make_repository(scene, key)
        repository = original.repository
        for harm in harms(scene, repository):
            try:
                outcomes[restore_after(scene, original, harm, key)] += 1
            except Exception as error:
                error.add_note(f"after {harm} {key}, in {sorted(contents(repository))}")
                raise
    return summary(outcomes, "faults")


def restore_after(scene: Scene, original: Original, harm: Harm, key: tuple[object, ...]) -> str:
    repository, target = harm.on_copy_of(scene, original.repository), scene.new_path("restored")
    checked, report = scene.tool("check", repository, *key)
    status, refusal = scene.tool("restore", repository, target, *key)
    # These hold no data, and a repository can rightly be without them.
    is_optional = harm.file.endswith(".pruned") or (harm.file, harm.how) == ("newest", "remove")
    # Once a merged object is gone, all that is known of its name is the sequence.
    name = harm.file.split("-merged")[0] if harm.how == "remove" else harm.file
    require(is_optional or (checked == 1 and name in report), f"`check` missed it:\n{report}")
    if status == 0:
        require_all(scene, target, original)
        return "right data"

    require(name in refusal and "intact copy" in refusal, f"no remedy is named:\n{refusal}")
    if moments := re.findall(r"\d{4}-[-\dT:.]+Z", refusal):
        earlier = scene.new_path("earlier")
        scene.run("restore", repository, earlier, "--at", moments[-1], *key)
        require(steps_in(scene, earlier, original.ledger) >= STEPS_PER_BACKUP, "no base is left")
    shutil.copy(original.repository / harm.file, repository)
    scene.run("restore", repository, target, *key)
    require_all(scene, target, original)
    return "refused"
