import kit
import torch

model = kit.Model()
optimizer, scaler = kit.sgd(model), torch.amp.GradScaler("cpu", init_scale=2.0**10)
for index, x in enumerate(kit.loader(14)):
    optimizer.zero_grad()
    with torch.autocast("cpu", torch.float16):
        loss = model(x).float().mean() * (float("inf") if index == 3 else 1)
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
    scaler.update()
kit.show(model, also=scaler.get_scale())
