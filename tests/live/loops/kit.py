"""Parts whose cost is known, because they sleep. Every loop here is made of them."""

import atexit
import gc
import hashlib
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, default_collate

atexit.register(gc.freeze)  # Python's last collections take a second.
torch.manual_seed(0)
torch.set_num_threads(1)


@torch.library.custom_op("kit::pause", mutates_args=())
def pause(value: torch.Tensor, seconds: float) -> torch.Tensor:
    time.sleep(seconds)
    return value.clone()


pause.register_fake(lambda value, seconds: torch.empty_like(value))
pause.register_autograd(lambda context, gradient: (pause(gradient, 0.030), None))


def slowly(value):
    return pause(value, 0.020)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1), nn.Tanh(), nn.Linear(8, 8))

    def forward(self, x):
        return slowly(self.layers(x)).square()


def collate(rows):
    time.sleep(0.025)
    return default_collate(rows)


def loader(batches, **options):
    return DataLoader(torch.randn(16 * batches, 8), 16, shuffle=True, collate_fn=collate, **options)


def slow(optimizer):
    optimizer.register_step_pre_hook(lambda *_: time.sleep(0.015))
    return optimizer


def sgd(model):
    return slow(torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9))


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def show(*models, also=None):
    """Every bit of the weights, and of the random state."""
    tensors = [*(tensor for model in models for tensor in model.state_dict().values()), torch.get_rng_state()]
    print(
        "result", hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest(), also
    )


def language_model():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(
        vocab_size=50, n_positions=64, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=None
    )
    model = GPT2LMHeadModel(config)
    model.lm_head.register_forward_hook(lambda module, args, output: slowly(output))
    return model
