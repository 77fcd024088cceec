"""Land-cover classifier trained for several short epochs on satellite chips."""

import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BANDS, CLASSES, BATCH, EPOCHS = 8, 10, 192, 5


def build_model():
    layers = []
    for cin, cout, stride in ((BANDS, 256, 1), (256, 512, 1), (512, 512, 1), (512, 1024, 1), (1024, 1024, 1)):
        layers += [nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, CLASSES))


def main():
    torch.manual_seed(0)
    chips = torch.randint(256, (10 * BATCH, 32, 32, BANDS), dtype=torch.uint8)
    data = TensorDataset(chips, torch.randint(CLASSES, (len(chips),)))
    loader = DataLoader(data, BATCH, shuffle=True, num_workers=2, pin_memory=True, persistent_workers=True)
    with torch.device("cuda"):
        model = build_model().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9, fused=True)

    step = 0
    for _ in range(EPOCHS):
        for images, labels in loader:
            if step == 2:
                torch.cuda.synchronize()
                start = time.perf_counter()
            images = images.cuda(non_blocking=True).permute(0, 3, 1, 2) / 255
            with torch.autocast("cuda", dtype=torch.bfloat16):
                loss = F.cross_entropy(model(images), labels.cuda(non_blocking=True))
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
