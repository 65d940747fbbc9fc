"""The process dies, the power goes, and the disk fills up or fails, all under load."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import mounts
from harness import MB, Failure, Refusal, Scene, Server, require, wait_until
from ledger import Ledger, load, new_ledgers, total_steps, verify_all

# A folder is crashed this many times in a row, and then a new one keeps the checks quick.
CRASHES_PER_FOLDER = 5


def run_for_a_while(scene: Scene, ledgers: list[Ledger]) -> None:
    goal = total_steps(ledgers) + scene.random.randrange(1, 300)
    wait_until(lambda: total_steps(ledgers) >= goal, "writes are acknowledged")


def lost_none(steps: int, saves: list[str]) -> str:
    require(set(saves) == {"OK"}, f"the saves gave {set(saves)}")
    return f"among {len(saves)} saves lost none of {steps:,} transactions"


def kill(scene: Scene) -> str:
    """Every other start is killed too, during its recovery."""
    folders, steps, saves = scene.scaled(12), 0, []
    for number in range(folders):
        policy = ("always", "everysec", "no")[number % 3]
        options = ("--appendfsync", policy, "--io-threads", 1 + number % 2)
        folder, ledgers = scene.new_path("data"), new_ledgers()
        server = scene.serve(folder, *options)
        for crash in range(CRASHES_PER_FOLDER):
            with load(server, ledgers) as replies:
                run_for_a_while(scene, ledgers)
            saves += replies
            if crash % 2:
                server = scene.launch(folder, *options)
                time.sleep(scene.random.uniform(0, 0.02))
                server.kill()
            server = scene.serve(folder, *options)
            verify_all(server, ledgers)
        server.kill()
        steps += total_steps(ledgers)
    return f"{folders * CRASHES_PER_FOLDER} kills {lost_none(steps, saves)}"


def freeze(server: Server) -> None:
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)


def power_cut(scene: Scene) -> str:
    """Stops the process, and goes on with a copy of the device under its file system."""
    folders, steps, saves = scene.scaled(10), 0, []
    for _ in range(folders):
        image, ledgers = scene.new_path("image"), new_ledgers()
        mounts.create_ext4(image, 512 * MB)
        disk = mounts.mount_ext4(scene, image)
        server = scene.serve(disk / "data")
        for _ in range(CRASHES_PER_FOLDER):
            copy = scene.new_path("image")
            with load(server, ledgers) as replies:
                run_for_a_while(scene, ledgers)
                freeze(server)
                (disk / "unsynced").write_text("text")
                mounts.copy_at_one_moment(image, copy)
            saves += replies
            mounts.unmount(disk)
            image.unlink()
            image, disk = copy, mounts.mount_ext4(scene, copy)
            witness = disk / "unsynced"
            require(not witness.exists() or not witness.read_text(), "the cut lost nothing")
            server = scene.serve(disk / "data")
            verify_all(server, ledgers)
        server.kill()
        mounts.unmount(disk)
        image.unlink()
        steps += total_steps(ledgers)
    return f"{folders * CRASHES_PER_FOLDER} cuts {lost_none(steps, saves)}"


def power_cut_everysec(scene: Scene) -> str:
    """Writes trickle in, so that only the timer can sync them: no seal, save or full segment."""
    image, ledger = scene.new_path("image"), Ledger("writer")
    mounts.create_ext4(image, 512 * MB)
    server = scene.serve(mounts.mount_ext4(scene, image) / "data", "--appendfsync", "everysec")
    times_s, end_s = [], time.monotonic() + scene.random.uniform(4, 5)
    with server.connect() as client:
        while time.monotonic() < end_s:
            require(ledger.write(client), ledger.refusal)
            times_s.append(time.monotonic())
            time.sleep(0.02)
        freeze(server)
    mounts.copy_at_one_moment(image, copy := scene.new_path("image"))
    with scene.serve(mounts.mount_ext4(scene, copy) / "data").connect() as client:
        lost_s = times_s[-1] - times_s[min(ledger.read(client), len(times_s) - 1)]
    require(lost_s < 2, f"LOST WRITES: those of {lost_s:.1f} s")
    return f"the writes of the last {lost_s:.1f} s were lost"


def write_until_refused(server: Server, ledger: Ledger, filled: Path) -> None:
    """Whatever space the server frees is taken from it again."""
    with server.connect() as client:
        while ledger.write(client, 100):
            mounts.fill(filled)
    require("MISCONF" in ledger.refusal and "No space left" in ledger.refusal, ledger.refusal)


def write_again(server: Server, ledger: Ledger) -> None:
    with server.connect() as client:
        wait_until(lambda: ledger.write(client), "writes are accepted again")


def full_disk(scene: Scene) -> str:
    """The disk is full while the server runs, and at a start after a kill and after a stop."""
    disk, ledger = mounts.mount_tmpfs(scene, 128 * MB), Ledger("writer")
    folder, starts = disk / "data", Counter[str]()
    for ending in (None, Server.kill, Server.stop):
        server = scene.serve(folder)
        with server.connect() as client:
            ledger.write(client, 100)
            client.do("SET", "spare", "x")
            client.do("SAVE")
            filler = mounts.fill(disk)
            write_until_refused(server, ledger, disk)
            ledger.verify(client)
            require(client.do("DEL", "spare") == 1, "a deletion is refused")
            mounts.fill(disk)
            require("No space left" in client.ask("SAVE"), "SAVE does not say why it fails")
        if ending:
            ending(server)
            mounts.fill(disk)
            try:
                server = scene.serve(folder)
                starts["served"] += 1
            except Refusal as refusal:
                require("Check the disk" in str(refusal), f"no remedy is named:\n{refusal}")
                starts["refused"] += 1
                filler.write_bytes(b"")
                server = scene.serve(folder)
            verify_all(server, [ledger])
        filler.unlink()
        write_again(server, ledger)
        server.kill()
    server = scene.serve(folder)
    verify_all(server, [ledger])
    return f"3 times full, none of {ledger.acknowledged:,} transactions lost; starts {dict(starts)}"


def failing_sync(scene: Scene) -> str:
    """The file system has room, but the device under it fails to store new blocks."""
    rounds, outcomes = scene.scaled(6), Counter[str]()
    for number in range(rounds):
        backing, ledgers = mounts.mount_tmpfs(scene, 192 * MB), new_ledgers()
        image = backing / "image"
        mounts.create_ext4(image, 1024 * MB)
        disk = mounts.mount_ext4(scene, image)
        server = scene.serve(disk / "data")
        with load(server, ledgers):
            run_for_a_while(scene, ledgers)
            filler = mounts.fill(backing, scene.random.randrange(MB))
            outcomes[await_failure(server, ledgers)] += 1
        filler.unlink()
        if number % 2:
            # The page cache may still hold what the device never got.
            outcomes[start_before_repair(scene, disk / "data", ledgers)] += 1
        mounts.unmount(disk)
        mounts.system("e2fsck", "-f", "-y", image, complaint=Failure, worst=1)
        disk = mounts.mount_ext4(scene, image)
        server = scene.serve(disk / "data")
        verify_all(server, ledgers)
        write_again(server, ledgers[0])
        server.kill()
        mounts.unmount(disk)
        mounts.unmount(backing)
    require(outcomes["stopped"], f"no sync failed: {outcomes}")
    return f"{rounds} failing disks lost no acknowledged transaction: {dict(outcomes)}"


def start_before_repair(scene: Scene, folder: Path, ledgers: list[Ledger]) -> str:
    try:
        server = scene.serve(folder)
    except Refusal as refusal:
        require("Check the disk" in str(refusal), f"no remedy is named:\n{refusal}")
        return "refused to start before fsck"
    verify_all(server, ledgers)
    server.kill()
    return "started before fsck"


def await_failure(server: Server, ledgers: list[Ledger]) -> str:
    def refusal() -> str:
        return max(ledger.refusal for ledger in ledgers)

    wait_until(lambda: server.process.poll() is not None or refusal(), "the failure shows")
    if "shutting down" in refusal():
        wait_until(lambda: server.process.poll() is not None, "the server has stopped")
    if server.process.poll() is None:
        require("MISCONF" in refusal(), refusal())
        return "refused writes"
    is_clear = server.process.returncode > 0 and "Check the disk, then start" in server.output()
    require(is_clear, f"no remedy is named:\n{server.output()}")
    return "stopped"
