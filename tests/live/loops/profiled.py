import contextlib
import json
import tempfile

import kit
import torch

model = kit.Model()
optimizer, seen = kit.sgd(model), []
for index, x in enumerate(kit.loader(20)):
    profile = torch.profiler.profile(record_shapes=True) if index < 7 else contextlib.nullcontext()
    with profile as theirs, torch.profiler.record_function("step"):
        kit.update(optimizer, model(x).mean())
    if theirs is None:
        continue
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        theirs.export_chrome_trace(file.name)
        with open(file.name) as trace:
            seen.append(sum(event["name"].startswith("aten::") for event in json.load(trace)["traceEvents"]))
    seen.append(sorted((row.key, row.count) for row in theirs.key_averages()))
kit.show(model, also=seen)
