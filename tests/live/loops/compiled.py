import kit
import torch
from torch._dynamo.utils import counters

model = kit.Model()
fast, optimizer = torch.compile(model, fullgraph=True), kit.sgd(model)
for x in kit.loader(14):
    kit.update(optimizer, fast(x).mean())
kit.show(model, also=[dict(counters[key]) for key in ("frames", "graph_break", "stats")])
