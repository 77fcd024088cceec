"""Logging to the console and to a file."""

from __future__ import annotations

import logging
import os
import sys
from logging.handlers import RotatingFileHandler

_FORMAT = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")


class TrainLogger:
    """Sets up the standard logger of that name. The latest to be made decides where its lines go."""

    def __init__(
        self,
        log_file: str | os.PathLike[str] = "logs/hotstep.log",
        level: int = logging.INFO,
        max_bytes: int = 10 << 20,
        backup_count: int = 5,
        log_to_console: bool = True,
        logger_name: str = "hotstep",
    ) -> None:
        os.makedirs(os.path.dirname(log_file) or ".", exist_ok=True)
        handlers: list[logging.Handler] = [
            RotatingFileHandler(log_file, maxBytes=max_bytes, backupCount=backup_count, encoding="utf-8")
        ]
        if log_to_console:
            handlers.append(logging.StreamHandler(sys.stdout))
        self.logger = logging.getLogger(logger_name)
        for earlier in _own_handlers(self.logger):
            self.logger.removeHandler(earlier)
            earlier.close()
        for handler in handlers:
            handler.setFormatter(_FORMAT)
            self.logger.addHandler(handler)
        self.logger.setLevel(level)
        self.logger.propagate = False
        global _latest
        _latest = self.logger

    def get_logger(self) -> logging.Logger:
        return self.logger

    def log_debug(self, message: str) -> None:
        self.logger.debug(message)

    def log_info(self, message: str) -> None:
        self.logger.info(message)

    def log_warning(self, message: str, exc_info: bool = False) -> None:
        self._log(logging.WARNING, message, exc_info)

    def log_error(self, message: str, exc_info: bool = True) -> None:
        self._log(logging.ERROR, message, exc_info)

    def log_critical(self, message: str, exc_info: bool = True) -> None:
        self._log(logging.CRITICAL, message, exc_info)

    def _log(self, level: int, message: str, exc_info: bool) -> None:
        self.logger.log(level, message, exc_info=exc_info and sys.exc_info()[0] is not None)


_latest: logging.Logger | None = None


def _own_handlers(logger: logging.Logger) -> list[logging.Handler]:
    return [handler for handler in logger.handlers if handler.formatter is _FORMAT]


def get_trainsense_logger() -> logging.Logger:
    """The latest TrainLogger's, or else that of a new one."""
    return _latest or TrainLogger().logger
