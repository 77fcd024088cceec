"""Moves the port on which a side's ranks meet, so that two sides of one job can run at once."""

from __future__ import annotations

import contextlib
import os
import socket
from typing import Any

import torch


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _agree_on(folder: str, port: int, proposal: int) -> int:
    """The first process to use `port` decides, by a symbolic link, which port stands for it."""
    link = f"{folder}/port-{port}"
    with contextlib.suppress(FileExistsError):
        os.symlink(str(proposal), link)
    return int(os.readlink(link))


def install(folder: str) -> None:
    store: Any = getattr(torch.distributed, "TCPStore", None)
    if store is None:
        return
    original = store.__init__
    this_host = {"localhost", "127.0.0.1", "0.0.0.0", "::1", socket.gethostname()}

    def initialize(self: Any, host_name: str, port: int, *args: Any, **kwargs: Any) -> None:
        is_movable = port and host_name in this_host and kwargs.get("master_listen_fd") is None
        own_port = _agree_on(folder, port, _free_port()) if is_movable else port
        original(self, host_name, own_port, *args, **kwargs)
        _agree_on(folder, self.port, self.port)  # The store may tell others its real port.

    store.__init__ = initialize
