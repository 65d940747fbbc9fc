"""File systems of our own.

They are mounted in a namespace of this process, and their loop devices are set to clear
themselves. So the kernel removes both even after `kill -9`.
"""

import contextlib
import errno
import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import LIBC, MB, Failure, Scene, Unavailable

CLONE_NEWNS = 0x20000


def system(*command: object, complaint: type[Exception] = Unavailable, worst: int = 0) -> None:
    words = list(map(str, command))
    if not shutil.which(words[0]):
        raise Unavailable(f"it needs {words[0]}")
    result = subprocess.run(words, capture_output=True, text=True)
    if not 0 <= result.returncode <= worst:
        raise complaint(f"`{' '.join(words)}` failed: {result.stdout}{result.stderr}".strip())


@functools.cache
def enter_own_namespace() -> None:
    if LIBC.unshare(CLONE_NEWNS) != 0:
        raise Unavailable("it needs root, to mount a file system")
    system("mount", "--make-rprivate", "/")


def mount(scene: Scene, *arguments: object) -> Path:
    enter_own_namespace()
    point = scene.new_path("mount")
    point.mkdir()
    system("mount", *arguments, point)
    scene.cleanup.callback(subprocess.run, ["umount", "--lazy", point], capture_output=True)
    return point


def unmount(point: Path) -> None:
    system("umount", point, complaint=Failure)


def mount_tmpfs(scene: Scene, size_bytes: int) -> Path:
    return mount(scene, "-t", "tmpfs", "-o", f"size={size_bytes}", "tmpfs")


def create_ext4(image: Path, size_bytes: int) -> None:
    """The image is sparse."""
    with image.open("wb") as file:
        file.truncate(size_bytes)
    system("mkfs.ext4", "-q", "-b", 4096, "-E", "lazy_itable_init=0,lazy_journal_init=0", image)


def mount_ext4(scene: Scene, image: Path) -> Path:
    # The journal is committed only when something asks for that.
    return mount(scene, "-t", "ext4", "-o", "loop,commit=600", image)


def copy_at_one_moment(image: Path, copy: Path) -> None:
    """What the device holds, without what the file system has yet to write."""
    while True:
        before = image.stat().st_mtime_ns
        system("cp", "--sparse=always", image, copy)
        if image.stat().st_mtime_ns == before:
            return


def fill(folder: Path, leaving_bytes: int = 0) -> Path:
    """Takes the free space with a file, and returns that."""
    filler = folder / "filler"
    with filler.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
    with contextlib.suppress(OSError):
        os.truncate(filler, filler.stat().st_size - leaving_bytes)
    return filler
