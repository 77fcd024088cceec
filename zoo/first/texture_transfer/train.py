"""Fine-tune the top of a texture classifier with warm-up and cosine decay."""

import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from backbone import TextureNet
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, SequentialLR


@dataclass(frozen=True)
class Recipe:
    classes: int = 10
    batch_size: int = 64
    steps: int = 240
    warmup: int = 60
    lr: float = 2e-3


def swatches(n, classes):
    labels = torch.randint(classes, (n,))
    weave = torch.randn(classes, 3, 4, 4).repeat(1, 1, 6, 6)
    return 0.3 * weave[labels] + torch.randn(n, 3, 24, 24), labels


def finetune(recipe):
    torch.manual_seed(23)
    images, labels = swatches(4352, recipe.classes)
    model = TextureNet(recipe.classes)
    model.early.requires_grad_(False)
    optimizer = torch.optim.AdamW(model.parameters(), lr=recipe.lr, fused=True)
    warmup = LinearLR(optimizer, start_factor=1e-3, total_iters=recipe.warmup)
    decay = CosineAnnealingLR(optimizer, recipe.steps - recipe.warmup)
    scheduler = SequentialLR(optimizer, [warmup, decay], milestones=[recipe.warmup])

    start = time.perf_counter()
    for step in range(1, recipe.steps + 1):
        pick = torch.randint(256, len(images), (recipe.batch_size,))
        F.cross_entropy(model(images[pick]), labels[pick]).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        if step % 60 == 0:
            with torch.inference_mode():
                accuracy = (model(images[:256]).argmax(1) == labels[:256]).float().mean()
            print(f"step {step}: lr {scheduler.get_last_lr()[0]:.1e}, accuracy {accuracy:.3f}")
    print(f"trained in {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    finetune(Recipe())
