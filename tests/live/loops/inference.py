import kit
import torch

model = kit.Model().eval()
with torch.inference_mode():
    kit.show(also=[model(x).sum().item().hex() for x in kit.loader(14)])
