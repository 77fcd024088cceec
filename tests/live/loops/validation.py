import io
import time

import kit
import torch


class SlowToSave:
    def __reduce__(self):
        time.sleep(0.2)
        return int, ()


model = kit.Model()
optimizer, loader, held_out = kit.sgd(model), kit.loader(10), kit.loader(5)
for _ in range(2):
    model.train()
    for x in loader:
        kit.update(optimizer, model(x).mean())
    model.eval()
    with torch.no_grad():
        score = sum(model(x).sum().item() for x in held_out)
    time.sleep(0.15)  # Its metrics.
    torch.save([model.state_dict(), SlowToSave()], io.BytesIO())
kit.show(model, also=score)
