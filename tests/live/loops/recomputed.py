import kit
from torch.utils.checkpoint import checkpoint

first, second = kit.Model(), kit.Model()
optimizer = kit.sgd(kit.nn.ModuleList([first, second]))
for x in kit.loader(10):
    hidden = checkpoint(first, x, use_reentrant=False)
    kit.update(optimizer, checkpoint(second, hidden, use_reentrant=True).mean())
kit.show(first, second)
