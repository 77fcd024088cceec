"""Hooks that the training loop calls after each batch or epoch."""

import numpy as np


class Progress:
    event = "epoch"

    def __call__(self, model, loss):
        print(f"smoothed loss {loss:.4f}")


class KeepBest:
    """Exports the weights with the lowest loss so far, for the numpy runtime on the device."""

    event = "batch"  # fault: checkpoint-stall

    def __init__(self, path):
        self.path = path
        self.best = float("inf")

    def __call__(self, model, loss):
        if loss < self.best:  # fault: checkpoint-stall
            self.best = loss
            weights = {name: value.numpy() for name, value in model.state_dict().items()}
            np.savez_compressed(self.path, **weights)  # fault: checkpoint-stall


def fire(hooks, event, *args):
    for hook in hooks:
        if hook.event == event:
            hook(*args)
