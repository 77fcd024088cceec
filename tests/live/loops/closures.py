import kit
import torch

model = kit.Model()
optimizer = kit.slow(torch.optim.LBFGS(model.parameters(), lr=0.01, max_iter=2, max_eval=9))
for x in kit.loader(10):

    def closure(x=x):
        optimizer.zero_grad()
        loss = model(x).mean()
        loss.backward()
        return loss

    optimizer.step(closure)
kit.show(model)
