import kit
import torch

model = kit.language_model().eval()
tokens = model.generate(torch.tensor([[1, 2, 3]]), max_new_tokens=20, do_sample=True, pad_token_id=0)
kit.show(also=tokens.tolist())
