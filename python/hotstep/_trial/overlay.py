"""The file system as a trial sees it where the kernel gives no overlay: the real one, under its own changes.

What it writes lies under `files/`, at the path that it asked for. What it deletes has an empty file under
`gone/`, which also hides all that is below. Both are on disk, so the processes of a job agree. The paths that
the methods take come from locate(), and those that they give are where the system call must go.
"""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache

_MAX_COPY_BYTES = 1 << 30
_MAX_SYMLINKS = 40

_real_folder = lru_cache(maxsize=4096)(os.path.realpath)


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class Overlay:
    def __init__(self, folder: str, left_alone: Iterable[str]) -> None:
        self._files, self._gone = f"{folder}/files", f"{folder}/gone"
        self._left_alone = tuple(f"{each}/" for each in left_alone)
        # /dev/shm holds files, so /dev does not stand for it.
        self._left_alone_in_shm = tuple(each for each in self._left_alone if each != "/dev/")

    def _is_left_alone(self, path: str) -> bool:
        folders = self._left_alone_in_shm if path.startswith("/dev/shm/") else self._left_alone
        return (path + "/").startswith(folders)

    def _is_hidden(self, path: str) -> bool:
        try:
            return _exists(self._gone) and stat.S_ISREG(os.lstat(self._gone + path).st_mode)
        except OSError as error:
            return error.errno == errno.ENOTDIR

    def _own(self, path: str) -> str:
        return path if self._is_left_alone(path) else self._files + path

    def _shows_through(self, path: str) -> bool:
        return not self._is_left_alone(path) and _exists(path) and not self._is_hidden(path)

    def outside(self, path: str) -> str:
        """What a path under `files/` stands for."""
        return path[len(self._files) :] or "/" if (path + "/").startswith(self._files + "/") else path

    def locate(self, path: str, dir_fd: int | None = None, follow: bool = True) -> str:
        """The one absolute spelling of a path."""
        if not path.startswith("/"):
            path = f"{os.getcwd() if dir_fd is None else os.readlink(f'/proc/self/fd/{dir_fd}')}/{path}"
        for _ in range(_MAX_SYMLINKS):
            path = self.outside(path)
            if path.startswith(("/dev/", "/proc/")):  # Their links differ from process to process.
                return path
            folder, _, name = path.rpartition("/")
            if name in ("", ".", ".."):
                path = _real_folder(path)
            else:
                path = f"{_real_folder(folder or '/').rstrip('/')}/{name}"
            own = self._files + path
            if follow and os.path.islink(path) and self.to_read(path) == path:
                path = os.path.join(os.path.dirname(path), os.readlink(path))
                continue
            if not _exists(self._gone):  # The trial's first link makes that folder too.
                return path
            folder, name = (own, "") if follow else os.path.split(own)
            if (target := os.path.join(os.path.realpath(folder), name).rstrip("/")) == own.rstrip("/"):
                return path
            path = target
        raise _error(errno.ELOOP, path)

    def to_read(self, path: str) -> str:
        own = self._own(path)
        return own if _exists(own) or self._is_hidden(path) else path

    def to_enter(self, path: str) -> str:
        """The real folder if there is one, for the sake of code that reads past Python."""
        return path if self._shows_through(path) else self._own(path)

    def to_create(self, path: str) -> str:
        """For a call that fails if the path is there already."""
        if _exists(present := self.to_read(path)):
            return present
        if os.path.isdir(self.to_read(os.path.dirname(path))):
            os.makedirs(os.path.dirname(self._own(path)), exist_ok=True)
        return self._own(path)

    def to_link(self, path: str) -> str:
        os.makedirs(self._gone, exist_ok=True)
        return self.to_create(path)

    def to_replace(self, path: str) -> str:
        """For a call that empties the file first."""
        return self.to_change(path, lambda _, own: open(own, "ab").close())

    def to_change(self, path: str, copy: Callable[[str, str], object] | None = None) -> str:
        own = self._own(path)
        if _exists(own) or not self._shows_through(path):
            return self.to_create(path)
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            return path  # A pipe or a socket keeps nothing.
        os.makedirs(own if os.path.isdir(path) else os.path.dirname(own), exist_ok=True)
        if os.path.isfile(path):
            (copy or self._copy)(path, own)
        return own

    def _copy(self, path: str, own: str) -> None:
        if os.path.getsize(path) > _MAX_COPY_BYTES:
            raise OSError(errno.EFBIG, "a trial may change only its own copy, and this is over 1 GiB", path)
        whole = f"{os.path.dirname(own)}/.hotstep-{os.getpid()}"  # Early Landlock links only within a folder.
        shutil.copy2(path, whole)
        with suppress(FileExistsError):  # Another rank was first, and may have written since.
            os.link(whole, own)
        os.unlink(whole)

    def may_differ(self, folder: str) -> bool:
        """Whether its entries may be other than the real ones."""
        return not self._is_left_alone(folder) and (_exists(self._own(folder)) or _exists(self._gone))

    def names(self, path: str) -> list[str]:
        own = self._own(path)
        real = os.listdir(path) if self._shows_through(path) else None
        mine = os.listdir(own) if real is None or _exists(own) else []
        kept = (name for name in real or () if not self._is_hidden(os.path.join(path, name)))
        return list(dict.fromkeys((*kept, *mine)))

    def _hide(self, path: str) -> None:
        if self._shows_through(path):
            os.makedirs(os.path.dirname(self._gone + path), exist_ok=True)
            shutil.rmtree(self._gone + path, ignore_errors=True)
            open(self._gone + path, "ab").close()

    def remove(self, path: str, of_folder: bool) -> None:
        if stat.S_ISDIR(os.lstat(self.to_read(path)).st_mode) != of_folder:
            raise _error(errno.ENOTDIR if of_folder else errno.EISDIR, path)
        if of_folder and self.names(path):
            raise _error(errno.ENOTEMPTY, path)
        if _exists(self._own(path)):
            (os.rmdir if of_folder else os.unlink)(self._own(path))
        self._hide(path)

    def _take(self, path: str) -> None:
        """Makes all that is at or below the path the trial's own."""
        present = self.to_read(path)
        if os.path.islink(present) and present != self._own(path):
            self._hide(path)
            os.symlink(os.readlink(present), self.to_link(path))
        elif not self._is_left_alone(path):
            self.to_change(path)
            for name in self.names(path) if _is_folder(present) else ():
                self._take(os.path.join(path, name))

    def rename(self, source: str, target: str) -> None:
        is_folder = stat.S_ISDIR(os.lstat(self.to_read(source)).st_mode)
        if source == target:
            return
        self._take(source)
        if _exists(self.to_read(target)) and (is_folder or self.to_read(target) != self._own(target)):
            self.remove(target, is_folder)
        os.rename(self._own(source), self.to_create(target))
        self._hide(source)
        self._hide(target)
