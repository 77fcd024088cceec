"""The job's command line: which script it runs, and which of its words are that script's arguments."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from .options import Option, apply_options


class Job(NamedTuple):
    launcher: list[str]  # Up to and including the script or module: `torchrun --nproc-per-node 2 train.py`.
    arguments: list[str]
    script: str | None  # The path of the script, if the command line shows one.

    @classmethod
    def parse(cls, argv: Sequence[str]) -> Job:
        follows_module_flag = False
        for index, word in enumerate(argv):
            paths = [word] if word.endswith(".py") else []
            if follows_module_flag:
                module = word.replace(".", "/")
                paths += [root + module + end for root in ("", "src/") for end in (".py", "/__main__.py")]
            for path in filter(os.path.isfile, paths):
                return cls(list(argv[: index + 1]), list(argv[index + 1 :]), os.path.abspath(path))
            follows_module_flag |= word in ("-m", "--module")
        return cls(list(argv[:1]), list(argv[1:]), None)

    @property
    def argv(self) -> list[str]:
        return self.launcher + self.arguments

    def with_options(self, options: Sequence[Option]) -> Job:
        return self._replace(arguments=apply_options(self.arguments, options))

    def forwards_arguments(self) -> bool:
        """Whether an argument at the end of the command line reaches Python. Under a shell, it may not."""
        program = os.path.basename(self.argv[0])
        if self.script or not (program in ("sh", "bash", "zsh", "make") or program.endswith(".sh")):
            return True
        for path in filter(os.path.isfile, self.argv):
            with open(path, "rb") as file:
                text = file.read(1 << 16)
            if b"$@" in text or b"${@" in text:
                return True
        return False
