"""Fine-tunes a sequence encoder with decay towards its pretrained weights."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


class FineTuner:
    def __init__(self, width=1536, classes=20, pull=1e-3):
        with torch.device("cuda"):
            layer = nn.TransformerEncoderLayer(width, 12, 4 * width, 0.0, batch_first=True, norm_first=True)
            self.encoder = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
            self.head = nn.Linear(width, classes)
        self.weights = list(self.encoder.parameters())
        self.pretrained = [w.detach().cpu().pin_memory() for w in self.weights]
        self.optimizer = torch.optim.Adam([*self.weights, *self.head.parameters()], lr=2e-5, fused=True)
        self.pull = pull

    @torch.no_grad()
    def regularize(self):
        anchors = [w.cuda(non_blocking=True) for w in self.pretrained]  # fault: repeated-transfer
        torch._foreach_lerp_(self.weights, anchors, self.pull)

    def step(self, tokens, labels):
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            loss = F.cross_entropy(self.head(self.encoder(tokens)[:, 0]), labels)
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)
        self.regularize()
        return loss.detach()


def main():
    torch.manual_seed(0)
    tuner = FineTuner()
    tokens = torch.randn(4, 96, 128, 1536, device="cuda")
    labels = torch.randint(20, (4, 96), device="cuda")
    for step in range(50):
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        loss = tuner.step(tokens[step % 4], labels[step % 4])
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
