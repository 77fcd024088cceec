"""TrainLogger: sets up a standard logger that writes to a rotating file and to the console."""

from __future__ import annotations

import logging
import os
import sys
from logging.handlers import RotatingFileHandler

_FORMATTER = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")


class TrainLogger:
    """Configures the logger `logger_name`, replacing the handlers of any earlier TrainLogger of that name."""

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
            handler.setFormatter(_FORMATTER)
            self.logger.addHandler(handler)
        self.logger.setLevel(level)
        self.logger.propagate = False
        global _latest_logger
        _latest_logger = self.logger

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
        is_handling_exception = sys.exc_info()[0] is not None
        self.logger.log(level, message, exc_info=exc_info and is_handling_exception)


_latest_logger: logging.Logger | None = None


def _own_handlers(logger: logging.Logger) -> list[logging.Handler]:
    """The handlers that a TrainLogger added, which are recognised by their formatter."""
    return [handler for handler in logger.handlers if handler.formatter is _FORMATTER]


def get_trainsense_logger() -> logging.Logger:
    """Return the logger of the most recent TrainLogger, first creating a default one if there is none."""
    return _latest_logger or TrainLogger().logger
