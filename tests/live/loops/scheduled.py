import kit
import torch

model = kit.Model()
optimizer, seen = kit.sgd(model), []
with torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=3, warmup=1, active=2, repeat=2),
    on_trace_ready=lambda theirs: seen.append(sorted((row.key, row.count) for row in theirs.key_averages())),
) as theirs:
    for x in kit.loader(22):
        kit.update(optimizer, model(x).mean())
        theirs.step()
kit.show(model, also=seen)
