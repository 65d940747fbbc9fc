"""The disk under a backup or a restore loses its power, or is full."""

from pathlib import Path

import mounts
from damage import steps_in
from harness import MB, Scene, require
from ledger import Ledger


def require_restores(scene: Scene, repository: Path, ledger: Ledger, steps: int) -> None:
    scene.run("check", repository)
    scene.run("restore", repository, restored := scene.new_path("restored"))
    require(steps_in(scene, restored, ledger) == steps, "LOST WRITES: the backup is short")


def backup_power_cut(scene: Scene) -> str:
    """Whatever a tool has said is done outlasts a cut that follows at once."""
    image, ledger = scene.new_path("image"), Ledger("writer")
    mounts.create_ext4(image, 512 * MB)
    disk, server = mounts.mount_ext4(scene, image), scene.serve(scene.new_path("data"))

    def cut() -> Path:
        mounts.copy_at_one_moment(image, copy := scene.new_path("image"))
        return mounts.mount_ext4(scene, copy)

    for options in ((), (), ("--full",)):
        with server.connect() as client:
            ledger.write(client, 50)
        scene.run("backup", server.url, disk / "new" / "backup", *options)
        require_restores(scene, cut() / "new" / "backup", ledger, ledger.acknowledged)
    scene.run("restore", disk / "new" / "backup", disk / "restored")
    steps = steps_in(scene, cut() / "restored", ledger)
    require(steps == ledger.acknowledged, "LOST WRITES: the restored folder is short")
    return "3 backups and a restore were whole after a cut"


def backup_full_disk(scene: Scene) -> str:
    disk, ledger = mounts.mount_tmpfs(scene, 32 * MB), Ledger("writer")
    server, repository = scene.serve(scene.new_path("data")), disk / "backup"
    back_up = ("backup", server.url, repository)
    scene.run(*back_up)
    for command in (back_up, (*back_up, "--full"), ("restore", repository, disk / "restored")):
        backed_up = ledger.acknowledged
        with server.connect() as client:
            ledger.write(client, 100)
        filler = mounts.fill(disk, 8192)
        status, refusal = scene.tool(*command)
        require(status == 2 and "Free some space" in refusal, f"no remedy is named:\n{refusal}")
        require_restores(scene, repository, ledger, backed_up)
        filler.unlink()
        scene.run(*command)
        scene.run(*back_up)
        require_restores(scene, repository, ledger, ledger.acknowledged)
    return "2 backups and a restore were refused, harmed nothing, and worked once there was room"
