"""Trains a sequence classifier for many epochs on a small set of sensor recordings."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.data import DataLoader, TensorDataset

LENGTH, CHANNELS, WIDTH, CLASSES, BATCH, EPOCHS = 256, 8, 1024, 12, 128, 12


def open_recordings(worker_id):
    time.sleep(0.05)  # connect to the recording store


def main():
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(3 * BATCH, LENGTH, CHANNELS), torch.randint(CLASSES, (3 * BATCH,)))
    options = {"shuffle": True, "pin_memory": True, "worker_init_fn": open_recordings}
    loader = DataLoader(data, BATCH, num_workers=2, **options)  # fault: worker-restart
    with torch.device("cuda"):
        blocks = [
            nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(3)
        ]
        model = nn.Sequential(nn.Linear(CHANNELS, WIDTH), *blocks, nn.LayerNorm(WIDTH))
        head = nn.Linear(WIDTH, CLASSES)
    optimizer = torch.optim.AdamW([*model.parameters(), *head.parameters()], lr=1e-4, fused=True)

    step = 0
    for _ in range(EPOCHS):
        for signals, labels in loader:  # fault: worker-restart
            if step == 2:
                torch.cuda.synchronize()
                start = time.perf_counter()
            signals, labels = signals.cuda(non_blocking=True), labels.cuda(non_blocking=True)
            with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                loss = F.cross_entropy(head(model(signals).mean(dim=1)), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
            step += 1
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
