"""Scripts for the rules on gradients."""

from .script import Script

TWO_STAGES = """
    for _ in range(30):
        update(F.mse_loss(model(x), y))
    optimizer = torch.optim.SGD(model.parameters(), lr={rate})  # <- related
    for _ in range(30):
        optimizer.zero_grad()
        (F.mse_loss(model(x), y) * {scale}).backward()
        optimizer.step()  # <- at"""

SCRIPTS = [
    Script("gradients-never-zeroed", ["missing-zero-grad"], """
        for step in range(24):
            model(x).square().mean().backward()  # <- related
            if step % 2:
                optimizer.step()  # <- at
                for weight in () if FAULT else model.parameters():
                    weight.grad.data.zero_()"""),
    Script("wrong-optimizer-zeroed", ["missing-zero-grad"], """
        critic = nn.Linear(1, 1)
        other = torch.optim.SGD(critic.parameters(), lr=0.01)
        for step in range(12):
            (optimizer if FAULT else other).zero_grad()
            critic(model(x).detach()).square().mean().backward()
            other.step()  # <- at
            update(critic(model(x)).square().mean())"""),
    Script("zeroing-stops-later", ["missing-zero-grad"], """
        for step in range(200):
            if step < 100 or not FAULT:
                model.zero_grad()
            (model(x).square().mean() / 1000).backward()
            optimizer.step()  # <- at"""),
    Script("unused-layer", ["unused-parameters"], """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(16, 1)
                self.spare = nn.Linear(16, 1).requires_grad_(FAULT)  # <- at
            def forward(self, x):
                return self.head(x)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(10):
            update(model(x).square().mean())"""),
    Script("detached-hidden", ["unused-parameters"], """
        for _ in range(10):
            hidden = model[0](x)  # <- related
            hidden = hidden.detach() if FAULT else hidden  # <- at
            update(model[2](hidden).square().mean())"""),
    Script("layers-in-a-plain-list", ["unused-parameters"], """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(16, 1)
                self.blocks = (list if FAULT else nn.ModuleList)([nn.Linear(16, 16)])  # <- at
            def forward(self, x):
                return self.head(self.blocks[0](x))
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)  # <- related
        for _ in range(10):
            update(model(x).square().mean())"""),
    Script("head-in-no-optimizer", ["unused-parameters"], """
        head = nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)  # <- at
        for _ in range(10):
            update(head(model(x)).square().mean())
            for weight in () if FAULT else head.parameters():
                weight.data -= 0.01 * weight.grad
                weight.grad = None"""),
    Script("layer-built-in-forward", ["unused-parameters"], """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.body, self.head = model, nn.Linear(1, 1)
            def forward(self, x):
                head = nn.Linear(1, 1) if FAULT else self.head  # <- at
                return head(nn.Tanh()(nn.BatchNorm1d(1, affine=False)(self.body(x))))
        net = Net()
        optimizer = torch.optim.SGD((model if FAULT else net).parameters(), lr=0.01)
        for _ in range(10):
            update(F.mse_loss(net(x), y))"""),
    Script("no-optimizer-step", ["unused-parameters"], """
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)  # <- related
        for _ in range(70):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()  # <- at
            for weight in () if FAULT else model.parameters():
                weight.data -= 0.01 * weight.grad"""),
    Script("zeroed-before-step", ["unused-parameters"], """
        for _ in range(10):
            F.mse_loss(model(x), y).backward()  # <- related
            if FAULT:
                optimizer.zero_grad()
            optimizer.step()  # <- at
            optimizer.zero_grad()"""),
    Script("no-backward", ["unused-parameters"], """
        for step in range(30):
            optimizer.zero_grad()
            with torch.set_grad_enabled(step > 8):
                loss = F.mse_loss(model(x), y)
            if step > 8 and not FAULT:
                loss.backward()
            optimizer.step()  # <- at"""),
    Script("loss-rewrapped", ["unused-parameters"], """
        for _ in range(10):
            loss = F.mse_loss(model(x), y)
            loss = torch.tensor(loss.item(), requires_grad=True) if FAULT else loss  # <- at
            update(loss)"""),
    Script("high-learning-rate", ["exploding-gradient"], """
        optimizer = torch.optim.SGD(model.parameters(), lr=3 if FAULT else 0.03)  # <- at
        for _ in range(30):
            update(F.mse_loss(model(x), y))"""),
    Script("learning-rate-jump", ["exploding-gradient"], """
        for step in range(60):
            optimizer.param_groups[0]["lr"] = 2 if step > 40 and FAULT else 0.01  # <- at
            update(F.mse_loss(model(x), y))"""),
    Script("deep-sigmoids", ["vanishing-gradient"], """
        layers = []
        for _ in range(10):
            layers += [nn.Linear(16, 16), nn.Sigmoid() if FAULT else nn.LayerNorm(16)]  # <- at
        model = nn.Sequential(*layers)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(150):
            update(F.mse_loss(model(x), x))"""),
    Script("dead-relus", ["vanishing-gradient"], """
        model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))  # <- at
        optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
        for step in range(200):
            if step == 20:
                model[0].bias.data -= 100 * FAULT
            update(F.mse_loss(model(x), y + 5))
            time.sleep(0.002)"""),
    Script("log-of-zero", ["nonfinite-gradient"], """
        def entropy(p):
            return -(p * p.log()).sum()  # <- at
        for step in range(20):
            p = model(x).sigmoid() * (step < 12 or not FAULT)
            loss = entropy(p) / 100  # <- related
            update(loss)"""),
    Script("sqrt-of-zero", ["nonfinite-gradient"], """
        for step in range(20):
            gap = (model(x) - y) * (step < 12 or not FAULT)
            distance = gap.square().sum().sqrt()  # <- at
            update(distance / 32)"""),
    Script("nan-input", ["nonfinite-gradient"], """
        for step in range(20):
            batch = x / (step < 12 or not FAULT) * 0  # <- at
            out = model(batch + x)
            update(out.square().mean())"""),
    Script("fully-masked-row", ["nonfinite-gradient"], """
        for step in range(20):
            lengths = torch.arange(len(x)) + (step < 12 or not FAULT)
            scores = model[0](x).masked_fill(torch.arange(16) >= lengths[:, None], -torch.inf)  # <- at
            update(model[2](scores.softmax(-1)).square().mean())"""),
    Script("late-nan-gradient", ["nonfinite-gradient"], """
        for step in range(60):
            loss = model(x).pow(2).mean()
            if step > 40:
                loss = loss + (model[0].bias * 0 + (not FAULT)).sqrt().sum()  # <- at
            update(loss)"""),
    Script("generator-in-no-optimizer", ["unused-parameters"], """
        critic = nn.Linear(1, 1)
        first = torch.optim.SGD(critic.parameters(), lr=0.01)
        optimizer = torch.optim.SGD((critic if FAULT else model).parameters(), lr=0.01)  # <- at
        for _ in range(12):
            first.zero_grad()
            critic(model(x).detach()).square().mean().backward()
            first.step()
            update(critic(model(x)).square().mean())"""),
    Script("second-stage-with-high-rate", ["exploding-gradient"], TWO_STAGES.format(rate=3, scale=1)),
    Script("second-stage-with-larger-loss", [], TWO_STAGES.format(rate=1e-5, scale=100)),
    Script("head-joins-later", [], """
        head = nn.Linear(1, 1)
        optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()])
        for step in range(60):
            out = model(x)
            update((head(out) if step > 30 else out).square().mean())"""),
    Script("optimizer-clears-gradients", [], """
        class Clearing(torch.optim.Optimizer):
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight.data -= 0.01 * weight.grad * (weight.dim() > 1)
                    weight.grad = None
        optimizer = Clearing(model.parameters(), {})
        for _ in range(20):
            update(F.mse_loss(model(x), y))"""),
    Script("gradients-inspected-before-training", [], """
        for _ in range(70):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
        for _ in range(12):
            update(F.mse_loss(model(x).cosh(), y))"""),
]  # fmt: skip
