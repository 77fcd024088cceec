"""Writes a run's scalars to its log file."""

import logging
from pathlib import Path

FORMAT = logging.Formatter("%(asctime)s %(name)s %(message)s")


class Reporter:
    def __init__(self, path):
        self.stream = Path(path).open("w")  # noqa: SIM115

    @property
    def log(self):
        logger = logging.getLogger("churn")
        logger.setLevel(logging.INFO)
        handler = logging.StreamHandler(self.stream)
        handler.setFormatter(FORMAT)
        logger.addHandler(handler)  # fault: step-drift
        return logger

    def scalars(self, step, **values):
        for name, value in values.items():
            self.log.info("step %d %s=%.5g", step, name, value)  # fault: step-drift
