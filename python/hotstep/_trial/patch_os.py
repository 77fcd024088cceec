"""Sends Python's file calls through the overlay."""

from __future__ import annotations

import _io
import builtins
import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from .overlay import Overlay

Route = Callable[[str], str]
_PATHS = (str, bytes, os.PathLike)
# They are where the real calls come from, or belong to the import system, which reads only.
_NATIVE_MODULES = ("posix", "_io", "_frozen_importlib", "_frozen_importlib_external", "zipimport")


class _Inside(threading.local):
    """Whether this thread is in the overlay's own code, which needs the real calls."""

    is_set = False


_inside = _Inside()


class _Wrapper:
    """Like a builtin, and unlike a function, it does not become a method when a class holds it."""

    def __init__(self, owner: Any, name: str, action: Callable[..., Any]) -> None:
        self._original, self._action = getattr(owner, name), action
        functools.update_wrapper(self, self._original, updated=())
        self.__module__, self._name = owner.__name__, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _inside.is_set:
            return self._original(*args, **kwargs)
        return self._action(self._original, *args, **kwargs)

    def __reduce__(self) -> str:
        return self._name


def _unpatched(action: Callable[..., Any], *args: Any) -> Any:
    """Runs it on the real file system."""
    was_set, _inside.is_set = _inside.is_set, True
    try:
        return action(*args)
    finally:
        _inside.is_set = was_set


class _Entry:
    """Stands in for os.DirEntry."""

    def __init__(self, name: Any, path: Any, located: str) -> None:
        self.name, self.path, self._located = name, path, located

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._located, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self._located)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._located) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._located) and (follow_symlinks or not self.is_symlink())


class _Scan:
    def __init__(self, entries: Iterator[_Entry]) -> None:
        self._entries = entries

    def __iter__(self) -> _Scan:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close


class Redirection:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._wrappers: dict[int, Any] = {}

    def _replace(self, owner: Any, name: str, action: Callable[..., Any]) -> None:
        if hasattr(owner, name):
            self._wrappers[id(getattr(owner, name))] = wrapper = _Wrapper(owner, name, action)
            setattr(owner, name, wrapper)

    def _translate(self, route: Route, path: Any, dir_fd: int | None = None, follow: bool = True) -> Any:
        """Where a call for that path must go. A descriptor or a buffer stays as it is."""
        if not isinstance(path, _PATHS) or not (text := os.fsdecode(path)):
            return path
        sent = _unpatched(lambda: route(self._overlay.locate(text, dir_fd, follow)))
        return os.fsencode(sent) if isinstance(os.fspath(path), bytes) else sent

    def is_changed(self, path: str) -> bool:
        return bool(self._translate(self._overlay.to_read, path) != self._translate(str, path))

    def _translating(self, route: Route, key: str = "path", index: int = 0, follow: bool = True) -> Any:
        """An action that sends one argument, given by its position or its name, along that route."""

        def act(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            how = kwargs.get("dir_fd"), follow and kwargs.get("follow_symlinks", True)
            if len(args) > index:
                args = (*args[:index], self._translate(route, args[index], *how), *args[index + 1 :])
            elif key in kwargs:
                kwargs[key] = self._translate(route, kwargs[key], *how)
            return original(*args, **kwargs)

        return act

    def _route_for(self, flags: int) -> Route:
        if flags & os.O_CREAT and flags & os.O_EXCL:
            return self._overlay.to_create
        if flags & os.O_TRUNC:
            return self._overlay.to_replace
        return self._overlay.to_change if flags & (os.O_ACCMODE | os.O_CREAT) else self._overlay.to_read

    def _open_descriptor(self, original: Any, /, path: Any, flags: int, *args: Any, **kwargs: Any) -> Any:
        sent = self._translate(self._route_for(flags), path, kwargs.get("dir_fd"))
        return original(sent, flags, *args, **kwargs)

    def _open_file(self, original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """An opener keeps the file's name as it was given. One of the script's own calls os.open()."""
        if len(args) < 8 and not kwargs.get("opener"):
            kwargs["opener"] = _opener
        return original(*args, **kwargs)

    def _list(self, original: Any, /, path: Any = None, *, entries: bool) -> Any:
        is_descriptor, path = isinstance(path, int), "." if path is None else path
        text = "." if is_descriptor else os.fsdecode(path)
        folder = text and _unpatched(self._overlay.locate, text, path if is_descriptor else None)
        if not folder or not _unpatched(self._overlay.may_differ, folder):
            return original(path)
        spell = os.fsencode if not is_descriptor and isinstance(os.fspath(path), bytes) else str
        names = _unpatched(self._overlay.names, folder)
        if not entries:
            return [spell(name) for name in names]
        prefix = "" if is_descriptor else text
        return _Scan(
            _Entry(spell(name), spell(os.path.join(prefix, name)), os.path.join(folder, name))
            for name in names
        )

    def _located(self, path: Any, dir_fd: int | None) -> str:
        if not os.fspath(path):
            os.stat(path)
        return str(_unpatched(self._overlay.locate, os.fsdecode(path), dir_fd, False))

    def _remove(self, _: Any, /, path: Any, *, dir_fd: int | None = None, of_folder: bool = False) -> None:
        _unpatched(self._overlay.remove, self._located(path, dir_fd), of_folder)

    def _rename(self, _: Any, /, src: Any, dst: Any, **folders: int | None) -> None:
        source = self._located(src, folders.get("src_dir_fd"))
        _unpatched(self._overlay.rename, source, self._located(dst, folders.get("dst_dir_fd")))

    def _link(self, original: Any, /, src: Any, dst: Any, **kwargs: Any) -> None:
        source = self._translate(self._overlay.to_change, src, kwargs.get("src_dir_fd"))
        original(source, self._translate(self._overlay.to_create, dst, kwargs.get("dst_dir_fd"), False))

    def _change_metadata(self, original: Any, /, path: Any, *args: Any, **kwargs: Any) -> Any:
        """A descriptor that was opened to read is the real file's, and Landlock does not guard metadata."""
        if isinstance(path, int) and os.fstat(path).st_nlink:
            name = _unpatched(os.readlink, f"/proc/self/fd/{path}")
            path = name if name.startswith("/") else path
        return self._translating(self._overlay.to_change)(original, path, *args, **kwargs)

    def python(self) -> None:
        overlay = self._overlay
        for names, action in (
            ("stat access statvfs getxattr listxattr", self._translating(overlay.to_read)),
            ("lstat readlink", self._translating(overlay.to_read, follow=False)),
            ("chmod chown utime setxattr removexattr", self._change_metadata),
            ("fchmod", lambda _, fd, mode: os.chmod(fd, mode)),
            ("fchown", lambda _, fd, uid, gid: os.chown(fd, uid, gid)),
            ("lchown", self._translating(overlay.to_change, follow=False)),
            ("truncate", self._translating(overlay.to_change)),
            ("mkdir mkfifo mknod", self._translating(overlay.to_create, follow=False)),
            ("symlink", self._translating(overlay.to_link, "dst", 1, follow=False)),
            ("chdir", self._translating(overlay.to_enter)),
            ("getcwd", lambda original: overlay.outside(original())),
            ("open", self._open_descriptor),
            ("listdir", functools.partial(self._list, entries=False)),
            ("scandir", functools.partial(self._list, entries=True)),
            ("remove unlink", self._remove),
            ("rmdir", functools.partial(self._remove, of_folder=True)),
            ("rename replace", self._rename),
            ("link", self._link),
        ):
            for name in names.split():
                self._replace(os, name, action)
        for able in (
            os.supports_dir_fd,
            os.supports_fd,
            os.supports_follow_symlinks,
            os.supports_effective_ids,
        ):
            able.update([self._wrappers[id(each)] for each in able if id(each) in self._wrappers])
        self._replace(builtins, "open", self._open_file)
        self._replace(io, "open_code", self._translating(overlay.to_read))
        self._wrappers[id(io.FileIO)] = _FileIO
        self._replace_copies()

    def _replace_copies(self) -> None:
        """Modules that were imported before this may have taken the real calls, as pathlib does in 3.10."""
        holders: list[Any] = [each for each in sys.modules.values() if type(each) is ModuleType]
        holders = [
            each for each in holders if each.__spec__ is None or each.__spec__.name not in _NATIVE_MODULES
        ]
        for holder in (
            *holders,
            *filter(None, [getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)]),
        ):
            for name, value in list(vars(holder).items()):
                if id(value) in self._wrappers:
                    setattr(holder, name, self._wrappers[id(value)])


def _opener(path: Any, flags: int) -> int:
    return os.open(path, flags, 0o666)


class _LikeFileIO(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _io.FileIO) if cls is _FileIO else super().__instancecheck__(instance)


class _FileIO(_io.FileIO, metaclass=_LikeFileIO):  # type: ignore[metaclass]
    """torch.save() opens a name that is not ASCII with this class."""

    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
        super().__init__(file, mode, closefd, opener or _opener)
