"""Makes `os.rename` copy where isolation makes the kernel refuse it, as `mv` does.

The kernel answers EXDEV for a rename from one overlay to another, for a real folder in an ordinary user's
overlay, and, under Landlock before Linux 5.19, for any rename from one folder to another.
"""

from __future__ import annotations

import errno
import functools
import os
import shutil
from collections.abc import Callable
from typing import Any


def _path(name: Any, dir_fd: int | None) -> str:
    folder = "" if dir_fd is None else f"/proc/self/fd/{dir_fd}"
    return os.path.join(folder, os.fsdecode(name)).rstrip("/")


def _move(rename: Callable[..., None], source: str, target: str) -> None:
    """Copy to a name beside the target, so that the last step is a rename, with its checks and atomicity."""
    is_folder = os.path.isdir(source) and not os.path.islink(source)
    copy = os.path.join(os.path.dirname(target), f".hotstep-{os.urandom(8).hex()}")
    remove: Callable[[str], None] = shutil.rmtree if is_folder else os.unlink
    try:
        if is_folder:
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy, follow_symlinks=False)
        rename(copy, target)
    finally:
        if os.path.lexists(copy):
            remove(copy)
    remove(source)


def _rename_or_move(rename: Callable[..., None], /, src: Any, dst: Any, **folders: int | None) -> None:
    try:
        rename(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move(rename, _path(src, folders.get("src_dir_fd")), _path(dst, folders.get("dst_dir_fd")))


def install() -> None:
    for name in ("rename", "replace"):
        original = getattr(os, name)
        # Like a builtin, and unlike a function, a partial does not become a method of pathlib's accessor.
        wrapper = functools.update_wrapper(functools.partial(_rename_or_move, original), original)
        if original in os.supports_dir_fd:
            os.supports_dir_fd.add(wrapper)
        setattr(os, name, wrapper)
