"""The rules on gradients, each on a fault with its line marked, and on a near miss."""

import time

import pytest

from hotstep._torch import tensor_stats
from support import unclocked

CASES = [
    ("missing-zero-grad", """
        for step in range(24):
            model(x).square().mean().backward()  # <- related
            if step % 2:
                optimizer.step()  # <- at
                for weight in () if FAULT else model.parameters():
                    weight.grad.data.zero_()"""),
    ("missing-zero-grad", """
        critic = nn.Linear(1, 1)
        other = torch.optim.SGD(critic.parameters(), lr=0.01)
        for step in range(12):
            (optimizer if FAULT else other).zero_grad()
            critic(model(x).detach()).square().mean().backward()
            other.step()  # <- at
            update(critic(model(x)).square().mean())"""),
    ("missing-zero-grad", """
        for step in range(200):
            if step < 100 or not FAULT:
                model.zero_grad()
            (model(x).square().mean() / 1000).backward()
            optimizer.step()  # <- at"""),
    ("unused-parameters", """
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
    ("unused-parameters", """
        for _ in range(10):
            hidden = model[0](x)  # <- related
            hidden = hidden.detach() if FAULT else hidden  # <- at
            update(model[2](hidden).square().mean())"""),
    ("unused-parameters", """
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
    ("unused-parameters", """
        head = nn.Linear(1, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)  # <- at
        for _ in range(10):
            update(head(model(x)).square().mean())
            for weight in () if FAULT else head.parameters():
                weight.data -= 0.01 * weight.grad
                weight.grad = None"""),
    ("unused-parameters", """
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
    ("unused-parameters", """
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)  # <- related
        for _ in range(70):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()  # <- at
            for weight in () if FAULT else model.parameters():
                weight.data -= 0.01 * weight.grad"""),
    ("unused-parameters", """
        for _ in range(10):
            F.mse_loss(model(x), y).backward()  # <- related
            if FAULT:
                optimizer.zero_grad()
            optimizer.step()  # <- at
            optimizer.zero_grad()"""),
    ("unused-parameters", """
        for step in range(30):
            optimizer.zero_grad()
            loss = F.mse_loss(model(x), y)
            if step > 8 and not FAULT:
                loss.backward()
            optimizer.step()  # <- at"""),
    ("unused-parameters", """
        for _ in range(10):
            loss = F.mse_loss(model(x), y)
            loss = torch.tensor(loss.item(), requires_grad=True) if FAULT else loss  # <- at
            update(loss)"""),
    ("exploding-gradient", """
        optimizer = torch.optim.SGD(model.parameters(), lr=3 if FAULT else 0.03)  # <- at
        for _ in range(30):
            update(F.mse_loss(model(x), y))"""),
    ("exploding-gradient", """
        for step in range(60):
            optimizer.param_groups[0]["lr"] = 2 if step > 40 and FAULT else 0.01  # <- at
            update(F.mse_loss(model(x), y))"""),
    ("vanishing-gradient", """
        layers = []
        for _ in range(10):
            layers += [nn.Linear(16, 16), nn.Sigmoid() if FAULT else nn.LayerNorm(16)]  # <- at
        model = nn.Sequential(*layers)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for _ in range(150):
            update(F.mse_loss(model(x), x))"""),
    ("vanishing-gradient", """
        model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1))  # <- at
        optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
        for step in range(200):
            if step == 20:
                model[0].bias.data -= 100 * FAULT
            update(F.mse_loss(model(x), y + 5))
            time.sleep(0.002)"""),
    ("nonfinite-gradient", """
        def entropy(p):
            return -(p * p.log()).sum()  # <- at
        for step in range(20):
            p = model(x).sigmoid() * (step < 12 or not FAULT)
            loss = entropy(p) / 100  # <- related
            update(loss)"""),
    ("nonfinite-gradient", """
        for step in range(20):
            gap = (model(x) - y) * (step < 12 or not FAULT)
            distance = gap.square().sum().sqrt()  # <- at
            update(distance / 32)"""),
    ("nonfinite-gradient", """
        for step in range(20):
            batch = x / (step < 12 or not FAULT) * 0  # <- at
            out = model(batch + x)
            update(out.square().mean())"""),
    ("nonfinite-gradient", """
        for step in range(20):
            lengths = torch.arange(len(x)) + (step < 12 or not FAULT)
            scores = model[0](x).masked_fill(torch.arange(16) >= lengths[:, None], -torch.inf)  # <- at
            update(model[2](scores.softmax(-1)).square().mean())"""),
    ("nonfinite-gradient", """
        for step in range(60):
            loss = model(x).pow(2).mean()
            if step > 40:
                loss = loss + (model[0].bias * 0 + (not FAULT)).sqrt().sum()  # <- at
            update(loss)"""),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "script"), CASES, ids=[rule for rule, _ in CASES])
def test_a_fault_and_its_near_miss(judge, rule, script):
    assert judge(rule, script).saving is None


@pytest.mark.parametrize(
    "script", [script for rule, script in CASES if rule == "vanishing-gradient"], ids=["deep", "dead"]
)
@pytest.mark.unsanitized
def test_samples_that_cost_more_than_their_budget_still_show_a_fault(judge, monkeypatch, script):
    measure = tensor_stats.measure
    monkeypatch.setattr(tensor_stats, "measure", lambda tensors: time.sleep(0.02) or measure(tensors))
    judge("vanishing-gradient", script)


def test_a_head_that_joins_later_is_not_unused(record):
    profile = record("""
        head = nn.Linear(1, 1)
        optimizer = torch.optim.Adam([*model.parameters(), *head.parameters()])
        for step in range(60):
            out = model(x)
            update((head(out) if step > 30 else out).square().mean())""")
    assert [each for each in unclocked(profile.findings) if each.severity != "note"] == []


def test_a_generator_that_no_optimizer_has(judge):
    judge("unused-parameters", """
        critic = nn.Linear(1, 1)
        first = torch.optim.SGD(critic.parameters(), lr=0.01)
        optimizer = torch.optim.SGD((critic if FAULT else model).parameters(), lr=0.01)  # <- at
        for _ in range(12):
            first.zero_grad()
            critic(model(x).detach()).square().mean().backward()
            first.step()
            update(critic(model(x)).square().mean())""")  # fmt: skip


def test_an_optimizer_may_clear_gradients_itself_and_leave_some_weights_alone(record):
    profile = record("""
        class Clearing(torch.optim.Optimizer):
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight.data -= 0.01 * weight.grad * (weight.dim() > 1)
                    weight.grad = None
        optimizer = Clearing(model.parameters(), {})
        for _ in range(20):
            update(F.mse_loss(model(x), y))""")
    assert unclocked(profile.findings) == []


def test_gradients_that_are_only_looked_at_before_training_are_no_fault(record):
    profile = record("""
        for _ in range(70):
            optimizer.zero_grad()
            F.mse_loss(model(x), y).backward()
        for _ in range(12):
            update(F.mse_loss(model(x).cosh(), y))""")
    assert unclocked(profile.findings) == []
    assert "aten::cosh" in [row.name for row in profile.table()]


@pytest.mark.parametrize(("rate", "scale", "explodes"), [(1e-5, 100, False), (3, 1, True)])
def test_a_new_stage_may_have_another_loss_but_not_any_rate(record, rate, scale, explodes):
    profile = record(f"""
        for _ in range(30):
            update(F.mse_loss(model(x), y))
        optimizer = torch.optim.SGD(model.parameters(), lr={rate})
        for _ in range(30):
            update(F.mse_loss(model(x), y) * {scale})""")
    assert ("exploding-gradient" in [each.rule for each in profile.findings]) == explodes


def test_audited_weights_can_still_be_swapped(record):
    profile = record("""
        spare = nn.Parameter(torch.ones(1))
        optimizer.add_param_group({"params": [spare]})
        for _ in range(8):
            update(model(x).square().mean())
        for weight in (spare, *model.parameters(), model[0].bias.grad):
            torch.utils.swap_tensors(weight, type(weight)(weight.detach().clone()))""")
    assert [each.rule for each in unclocked(profile.findings)] == ["unused-parameters"]
