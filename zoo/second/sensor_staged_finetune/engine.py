"""A small training engine with epoch callbacks."""

import torch
import torch.nn.functional as F


class Unfreeze:
    def __init__(self, module, at_epoch, lr):
        self.module, self.at_epoch, self.lr = module, at_epoch, lr

    def __call__(self, engine, epoch):
        if epoch == self.at_epoch:
            self.module.requires_grad_(True)
            engine.optimizer.add_param_group({"params": self.module.parameters(), "lr": self.lr})


class Engine:
    def __init__(self, model, callbacks=()):
        self.model, self.callbacks = model, callbacks
        self.trainable = [p for p in model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.Adam(self.trainable, lr=3e-3, fused=True)

    def update(self, loss):
        for p in self.trainable:  # fault: missing-zero-grad
            p.grad = None
        loss.backward()  # fault: missing-zero-grad
        self.optimizer.step()  # fault: missing-zero-grad

    def fit(self, batches, epochs):
        for epoch in range(epochs):
            for callback in self.callbacks:
                callback(self, epoch)
            for inputs, labels in batches:
                loss = F.cross_entropy(self.model(inputs), labels, label_smoothing=0.05)
                self.update(loss)
            print(f"epoch {epoch}: loss {loss.item():.3f}")
