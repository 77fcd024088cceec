import kit
from accelerate import Accelerator

accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2, mixed_precision="bf16")
model = kit.Model()
model, optimizer, loader = accelerator.prepare(model, kit.sgd(model), kit.loader(12))
for _ in range(3):
    for x in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(x).mean())
            optimizer.step()
            optimizer.zero_grad()
kit.show(model)
