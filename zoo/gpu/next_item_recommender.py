"""Session-based recommender with a full softmax over the catalogue."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

ITEMS, WIDTH, LENGTH, BATCH, STEPS = 65536, 1024, 32, 128, 45


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(ITEMS, WIDTH)
        nn.init.normal_(self.items.weight, std=0.02)
        self.position = nn.Parameter(torch.zeros(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(LENGTH))

    def forward(self, sessions):
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            states = self.encoder(self.items(sessions) + self.position, mask=self.mask, is_causal=True)
        return states.float().flatten(0, 1)

    def score(self, states):
        return states @ self.items.weight.T  # fault: tensor-cores-unused


def main():
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = Recommender()
        log = torch.randint(ITEMS, (16, BATCH, LENGTH + 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, fused=True)
    for step in range(STEPS):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        sessions = log[step % 16]
        loss = F.cross_entropy(model.score(model(sessions[:, :-1])), sessions[:, 1:].flatten())
        loss.backward()  # fault: tensor-cores-unused
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
