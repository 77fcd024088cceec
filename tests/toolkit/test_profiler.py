"""ModelProfiler, DeepAnalyzer and check(): what they measure, and that they restore all state."""

import copy
import multiprocessing
import random
import time

import numpy
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import hotstep

X, Y = torch.randn(48, 8), torch.randint(3, (48,))
LOSS = nn.CrossEntropyLoss()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


class StatefulModel(nn.Module):
    """A model whose forward pass changes its buffers, its attributes and every random stream."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(8, 16),
            nn.BatchNorm1d(16),
            nn.Dropout(),
            nn.Linear(16, 16),
            nn.BatchNorm1d(16),
            nn.Linear(16, 3),
        )
        self.register_buffer("replaced", torch.zeros(1))
        self.calls, self.history, self.noise = 0, [], torch.Generator().manual_seed(1)

    def forward(self, x):
        self.calls += 1
        self.history.append(random.random() + numpy.random.rand())
        self.replaced = self.replaced + torch.rand(1, generator=self.noise)
        return self.layers(x)


def fingerprint(value):
    """`value` with each tensor replaced by its bytes, address and version, for an exact comparison."""
    if isinstance(value, torch.Tensor):
        return value.detach().numpy().tobytes(), value.data_ptr(), value._version
    if isinstance(value, dict):
        return {key: fingerprint(part) for key, part in value.items()}
    return [fingerprint(part) for part in value] if isinstance(value, list | tuple) else value


def full_state(model, optimizer, loader):
    """All the state that a measurement must restore."""
    streams = torch.get_rng_state(), model.noise.get_state(), loader.generator.get_state()
    return (
        fingerprint([dict(model.named_parameters()), dict(model.named_buffers()), [each.grad for each in model.parameters()], optimizer.state_dict()]),
        [each.training for each in model.modules()], model.calls, list(model.history), sorted(vars(optimizer)),
        [each.tolist() for each in streams], random.getstate(), numpy.random.get_state()[1].tolist(),
    )  # fmt: skip


def deep_analyzer(model, batch_size=16):
    arch = hotstep.ArchitectureAnalyzer(model)
    analyzer = hotstep.TrainingAnalyzer(batch_size, 0.01, 20, hotstep.SystemConfig(), arch.analyze())
    return hotstep.DeepAnalyzer(
        analyzer,
        arch,
        hotstep.ModelProfiler(model),
        hotstep.SystemDiagnostics(0.01),
        hotstep.GradientAnalyzer(model),
    )


def fails_late(output, target, calls=[]):  # noqa: B006
    """A criterion that raises at every eighth call, which is in the middle of a measurement."""
    calls.append(1)
    if len(calls) % 8 == 0:
        raise RuntimeError("the criterion gave up")
    return LOSS(output, target)


@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize(
    ("use", "error"),
    [
        (lambda m, o, d: hotstep.ModelProfiler(m, "cpu").profile_model((4, 8)), None),
        (lambda m, o, d: hotstep.ModelProfiler(m).profile_training_step(d, LOSS, o), None),
        (lambda m, o, d: hotstep.ArchitectureAnalyzer(m).analyze(), None),
        (lambda m, o, d: hotstep.check(m, d, LOSS, o), None),
        (lambda m, o, d: deep_analyzer(m).comprehensive_report(True, True, True, None, d, LOSS, o), None),
        (lambda m, o, d: hotstep.ModelProfiler(m).profile_model((4, 9)), "input of shape (4, 9)"),
        (lambda m, o, d: hotstep.ModelProfiler(m).profile_model((4, 0)), "input_shape must be"),
        (
            lambda m, o, d: hotstep.ModelProfiler(m).profile_training_step(DataLoader([]), LOSS, o),
            "loader is empty",
        ),
        (
            lambda m, o, d: hotstep.ModelProfiler(m).profile_training_step(iter(()), LOSS, o),
            "loader is empty",
        ),
        (
            lambda m, o, d: hotstep.ModelProfiler(m).profile_training_step(d, fails_late, o),
            "the criterion gave up",
        ),
        (lambda m, o, d: hotstep.check(m, [(X[:, :5], Y)], LOSS, o), "shapes cannot be multiplied"),
    ],
)
def test_all_state_is_restored(use, error, trained):
    model = StatefulModel()
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(TensorDataset(X, Y), 16, shuffle=True, generator=torch.Generator().manual_seed(2))
    if trained:
        LOSS(model(X), Y).backward()
        optimizer.step()
    model.layers[4].eval()
    pending = LOSS(model(X), Y)
    before = full_state(model, optimizer, loader)
    result = use(model, optimizer, loader)
    assert error in result["error"] if error else "error" not in result
    assert full_state(model, optimizer, loader) == before
    pending.backward()


def test_training_goes_on_as_if_never_profiled():
    def train(model, interrupted):
        torch.manual_seed(1)
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 10)
        for step in range(6):
            if step == 3 and interrupted:
                assert "error" not in hotstep.check(model, [(X, Y)], LOSS, optimizer)
            LOSS(model(X), Y).backward()
            optimizer.step()
            schedule.step()
        return [each.numpy().tobytes() for each in model.state_dict().values()]

    model = StatefulModel().layers
    assert train(copy.deepcopy(model), False) == train(model, True)


class Sleep(torch.autograd.Function):
    """Takes 10 ms in the forward pass and 20 ms in the backward pass."""

    @staticmethod
    def forward(context, value):
        time.sleep(0.010)
        return value.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(0.020)
        return gradient


def sleeping_model():
    model = nn.Linear(8, 3)
    model.register_forward_hook(lambda module, args, output: Sleep.apply(output))
    return model


def slow_batch(rows=None):
    time.sleep(0.030)
    return X[:16], Y[:16]


class SlowBatches:
    def __iter__(self):
        yield from (slow_batch() for _ in range(2))


@pytest.mark.timing
@pytest.mark.parametrize(
    "loader",
    [DataLoader(range(32), 16, collate_fn=slow_batch), SlowBatches()],
    ids=["DataLoader", "iterable"],
)
def test_phases_of_a_short_loader(loader):
    model = sleeping_model()
    optimizer = sgd(model)
    optimizer.register_step_pre_hook(lambda *_: time.sleep(0.005))
    result = hotstep.ModelProfiler(model).profile_training_step(
        loader, lambda *pair: time.sleep(0.008) or LOSS(*pair), optimizer, 6, 1
    )
    slept = {"data_fetch": 30, "data_prep": 0, "forward": 10, "loss": 8, "backward": 20, "optimizer": 5}
    assert {phase: result[f"avg_{phase}_time_ms"] - 1.5 for phase in slept} == pytest.approx(slept, abs=2)
    assert sum(result[f"percent_time_{phase}"] for phase in slept) == pytest.approx(100)
    assert result["throughput_samples_per_sec"] == pytest.approx(16e3 / result["avg_step_time_ms"], rel=0.02)
    assert (
        "aten::" in result["profiler_data"]["profiler_top_ops_summary"]
        and result["findings"][0]["rule"] == "data-loading"
    )


@pytest.mark.timing
def test_inference():
    result = hotstep.ModelProfiler(sleeping_model()).profile_model((64, 8), 10, 0, use_torch_profiler=False)
    assert (
        10 <= result["p50_time_ms"] <= result["p95_time_ms"] <= result["p99_time_ms"]
        and result["avg_total_time_ms"] < 13
    )
    assert (
        result["throughput_samples_per_sec"] == pytest.approx(64e3 / result["avg_total_time_ms"])
        and "profiler_data" not in result
    )


def test_peak_memory_includes_freed_activations():
    model = nn.Sequential(nn.Linear(10, 1000, bias=False), nn.Tanh(), nn.Linear(1000, 1, bias=False))
    result = hotstep.ModelProfiler(model).profile_model((500, 10), 2, 0)
    assert result["max_memory_allocated_b"] == 4 * (11_000 + 500 * 10 + 2 * 500 * 1000)


class TwoInputModel(nn.Module):
    """Like a Hugging Face model, it takes two inputs, and returns its loss if it is given labels."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 3)

    def forward(self, ids, mask, labels=None):
        logits = (self.table(ids) * mask[..., None]).sum(1)
        return {"logits": logits} if labels is None else {"loss": LOSS(logits, labels), "logits": logits}


IDS, MASK = torch.randint(5, (48, 4)), torch.ones(48, 4)


@pytest.mark.parametrize(
    ("make", "batch", "criterion"),
    [
        (lambda: nn.Linear(8, 3), [X, Y], LOSS),
        (lambda: nn.Linear(8, 3), (X, Y, torch.arange(48)), LOSS),
        (lambda: nn.Linear(8, 3), X, LOSS),
        (lambda: nn.Linear(8, 3), [X], nn.MSELoss()),
        (lambda: nn.Linear(8, 3), {"name": ["a"] * 48, "label": Y, "image": X}, LOSS),
        (lambda: nn.Linear(8, 3), {"features": X, "class": Y}, LOSS),
        (lambda: nn.LSTM(8, 3), (X, torch.ones(48, 3)), nn.MSELoss()),
        (lambda: torch.jit.script(nn.Linear(8, 3)), (X, Y), LOSS),
        (TwoInputModel, (IDS, MASK, Y), LOSS),
        (TwoInputModel, {"mask": MASK, "ids": IDS, "labels": Y}, LOSS),
        (TwoInputModel, {"mask": MASK, "ids": IDS, "labels": Y}, None),
        (TwoInputModel, ({"mask": MASK, "ids": IDS}, Y), LOSS),
    ],
)
def test_batch_formats(make, batch, criterion):
    model = make()
    result = hotstep.ModelProfiler(model).profile_training_step(
        iter([batch]), criterion, sgd(model), 2, 0, False
    )
    assert (result.get("error"), result["batch_size"]) == (None, 48) and result["gradient_summary"][
        "global_grad_norm_L2"
    ] > 0


def test_embeddings_lbfgs_and_trainsense_argument_order():
    model = nn.Sequential(nn.Embedding(5, 8, max_norm=0.1), nn.Flatten(), nn.Linear(32, 3))
    weights, profiler, targets = model[0].weight.clone(), hotstep.ModelProfiler(model), []
    assert "error" not in profiler.profile_model([2, 4], 2) and torch.equal(model[0].weight, weights)
    result = profiler.profile_training_step(
        [IDS],
        LOSS,
        torch.optim.LBFGS(model.parameters(), max_iter=2),
        lambda output: targets.append(1) or Y,
        2,
        1,
    )
    assert (result.get("error"), result["iterations"], result["warmup"]) == (None, 2, 1) and targets


def test_no_worker_is_left_behind():
    model, before = nn.Linear(8, 3), multiprocessing.active_children()
    for persists in (False, True):
        loader = DataLoader(TensorDataset(X, Y), 2, num_workers=1, persistent_workers=persists)
        assert "error" not in hotstep.ModelProfiler(model).profile_training_step(
            loader, LOSS, sgd(model), 2, 0
        )
        assert multiprocessing.active_children() == before


def test_models_and_devices_that_cannot_be_measured():
    frozen, optimizer = nn.Linear(8, 3).requires_grad_(False), sgd(nn.Linear(1, 1))
    assert "no parameters" in hotstep.ModelProfiler(nn.ReLU()).profile_model((1, 8))["error"]
    assert "no parameters" in str(hotstep.check(nn.ReLU(), [X], LOSS, optimizer))
    assert "frozen" in hotstep.check(frozen, [X], LOSS, optimizer).error
    assert "none of this model's" in hotstep.check(nn.Linear(8, 3), [X], LOSS, optimizer).error
    assert "lazy" in hotstep.ModelProfiler(nn.LazyLinear(3)).profile_model((1, 8))["error"]
    for device in ("cuda:99", "abacus"):
        with pytest.raises(ValueError, match=device):
            hotstep.ModelProfiler(frozen, device)


def test_advice_comes_from_the_rules_and_then_the_hyperparameters():
    model = nn.Linear(8, 3)
    loader = DataLoader(range(32), 16, collate_fn=slow_batch)
    report = deep_analyzer(model, 10**9).comprehensive_report(
        False, True, True, None, loader, LOSS, sgd(model), train_profile_iterations=3
    )
    advice = report["overall_recommendations"]
    hyperparameters = report["hyperparameter_analysis"]["recommendations"]
    assert "data-loading" in advice[0] and "slow_batch()" in advice[0]
    # On a busy machine, a question of the learned model's may come in between.
    assert advice[-len(hyperparameters) :] == hyperparameters
    assert "too large for the memory" in hyperparameters[0]
    assert report["gradient_analysis"]["num_params_with_grads"] == 2
    assert "error" in deep_analyzer(model).comprehensive_report(False, True)["training_step_profiling"]


@pytest.mark.sanitized
def test_check_escapes_names_in_text_and_html():
    model = nn.Sequential()
    model.add_module("<b>\033[2J", nn.Linear(8, 3))
    checkup = hotstep.check(model, [(X * torch.nan, Y)], LOSS, torch.optim.Adam(model.parameters(), lr=0.5))
    assert "NaN or Inf" in checkup.overall_recommendations[0] and "very high" in str(checkup)
    assert "<b>\\x1b[2J" in str(checkup) and "\033" not in str(checkup)
    assert "&lt;b&gt;" in checkup._repr_html_() and "<b>" not in checkup._repr_html_()
