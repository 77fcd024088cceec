"""Tumour classifier over slide tiles read from an archive, with periodic validation."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

BATCH = 32


class Tiles(Dataset):
    def __init__(self, count):
        self.count = count
        self.tiles = torch.randint(256, (16, 96, 96, 3), dtype=torch.uint8)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.0012)  # read from the slide archive
        return self.tiles[index % 16], index % 2


def batch_loss(model, tiles, labels):
    tiles = tiles.cuda(non_blocking=True).permute(0, 3, 1, 2) / 255
    with torch.autocast("cuda", dtype=torch.bfloat16):
        return F.cross_entropy(model(tiles), labels.cuda(non_blocking=True))


def main():
    torch.manual_seed(0)
    options = {"batch_size": BATCH, "pin_memory": True}
    train = DataLoader(Tiles(45 * BATCH), shuffle=True, **options)  # fault: data-loading
    valid = DataLoader(Tiles(3 * BATCH), **options)
    with torch.device("cuda"):
        layers = []
        for cin, cout in ((3, 128), (128, 256), (256, 512)):
            layers += [nn.Conv2d(cin, cout, 3, 1, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(True)]
        model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 2))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)

    for step, batch in enumerate(train):  # fault: data-loading
        if step == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
        loss = batch_loss(model, *batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        if step % 15 == 14:
            model.eval()
            with torch.no_grad():
                total = sum(batch_loss(model, *batch) for batch in valid)  # fault: data-loading
            print(f"step {step}: validation loss {total.item() / len(valid):.4f}")
            model.train()
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    print(f"final loss {loss.item():.4f}")
    print(f"trained in {elapsed:.2f} s")


if __name__ == "__main__":
    main()
