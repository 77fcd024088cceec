"""Losses, gradients, models and optimizers in a recording, against what the script itself sees."""

import types

import pytest
import torch

import hotstep

LOOP = """
{before}
losses, norms = [], []
for step in range(1, {steps} + 1):
    optimizer.zero_grad()
    loss = F.mse_loss(model(x), y)  # <- call
    {after_loss}
    loss.backward()
    {after_backward}
    optimizer.step()
    losses.append(loss.item())
    norms.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]).double().norm().item())
"""


def loop(steps=600, before="", after_loss="", after_backward=""):
    return LOOP.format(**locals())


def finding_of(profile):
    return next((finding for finding in profile.findings if finding.rule == "nonfinite-gradient"), None)


def test_samples_are_the_scripts_own_values(record):
    profile = record(
        loop(3000, "optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4, betas=(0.8, 0.95), eps=1e-9)")
    )
    (rank,), seen = profile.ranks, profile.variables
    health = rank.health
    assert (
        len(health.loss) == 64
        and (health.loss[0][0], health.loss[-1][0]) == (1, 3000)
        and len(health.gradient_norm) > 3
    )
    assert [value for _, value in health.loss] == pytest.approx(
        [seen["losses"][step - 1] for step, _ in health.loss], rel=1e-7
    )
    assert [value for _, value in health.gradient_norm] == pytest.approx(
        [seen["norms"][step - 1] for step, _ in health.gradient_norm], rel=1e-6
    )
    assert [layer.name for layer in health.layers] == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert health.layers[0].samples < 500 and health.nonfinite is None and not finding_of(profile)
    assert rank.models == [
        {"name": "Sequential", "family": "MLP", "parameters": 289, "trainable": 289, "layers": 3}
    ]
    ((group,),) = (optimizer.groups for optimizer in rank.optimizers)
    assert (rank.optimizers[0].name, group.lr, group.betas, group.eps, group.amsgrad, group.parameters) == (
        "AdamW",
        3e-4,
        [0.8, 0.95],
        1e-9,
        False,
        289,
    )
    assert "Sequential (MLP) has 289 parameters in 3 layers. Optimizer: AdamW, lr 0.0003" in profile.report()


def test_optimizers_that_are_alike_are_told_of_once(record):
    profile = record("""
        for rate in (0.01, 0.01, 0.02):
            optimizer = torch.optim.SGD(model.parameters(), lr=rate)
            for _ in range(12):
                update(model(x).square().mean())""")
    assert len(profile.ranks[0].optimizers) == 3
    assert "Optimizer: SGD, lr 0.01; SGD, lr 0.02." in " ".join(profile.report().split())


def test_a_layers_figures(record):
    profile = record(loop(8, "optimizer.param_groups[0]['lr'] = 0\nx[:, :4] = 0"))
    layer, gradient = profile.ranks[0].health.layers[0], profile.variables["model"][0].weight.grad
    expected = (
        gradient.norm(),
        gradient.mean(),
        gradient.std(),
        gradient.abs().max(),
        (gradient == 0).float().mean(),
    )
    assert [layer.norm, layer.mean, layer.std, layer.largest, layer.zeros] == pytest.approx(
        [each.item() for each in expected], rel=0.02
    )


@pytest.mark.parametrize(
    ("fault", "step", "place", "layer"),
    [
        ({"after_loss": "loss = loss * (torch.nan if step == 437 else 1)"}, 437, {"loss"}, "2.bias"),
        (
            {"after_loss": "loss = loss + (model[0].bias * 0).sum().sqrt() if step == 451 else loss"},
            451,
            {"gradients", "weights"},
            "0.bias",
        ),
        (
            {"after_backward": "model[2].weight.grad[0, 3] += torch.inf if step == 4 else 0"},
            4,
            {"gradients", "weights"},
            "2.weight",
        ),
        (
            {"after_backward": "model[2].weight.grad[0, 3] += torch.inf if step == 600 else 0"},
            600,
            {"gradients", "weights"},
            "2.weight",
        ),
        (
            {"after_backward": "model[0].bias.grad[0] += torch.nan if step == 1 else 0"},
            1,
            {"gradients"},
            "0.bias",
        ),
    ],
    ids=["loss", "gradient", "in the window", "last step", "first step"],
)
def test_the_first_step_that_is_not_finite(record, fault, step, place, layer):
    profile = record(loop(**fault))
    found, finding = profile.ranks[0].health.nonfinite, finding_of(profile)
    assert (found.step, found.layer, found.recovered) == (step, layer, False) and found["in"] in place
    assert (
        finding.source == fault["after_loss"]
        if "after_loss" in fault
        else finding.line == profile.line["call"]
    )
    assert (finding.severity, finding.evidence.step) == (
        "error",
        step,
    ) and f"step {step}" in finding.message


def test_divergence_is_named_where_the_script_sees_it(record):
    profile = record(loop(200, "optimizer.param_groups[0]['lr'] = 3.0"))
    finite = [
        abs(loss) < float("inf") and norm < float("inf")
        for loss, norm in zip(profile.variables["losses"], profile.variables["norms"], strict=True)
    ]
    assert profile.ranks[0].health.nonfinite.step == finite.index(False) + 1


def test_a_job_in_a_function_whose_last_loss_is_nan(record):
    profile = record("""
        def main():
            net = nn.Linear(16, 1)
            sgd = torch.optim.SGD(net.parameters(), lr=0.1)
            for step in range(1, 778):
                net(x).sum().backward()
                net.bias.grad *= torch.nan if step == 777 else 0
                sgd.step()
        main()
        import gc; gc.collect()""")
    assert (profile.ranks[0].health.nonfinite.step, profile.ranks[0].health.nonfinite.layer) == (777, "bias")


@pytest.mark.parametrize("fused", [False, True])
def test_the_scaled_gradients_of_a_skipped_update_are_not_logged(record, fused):
    profile = record(f"""
        optimizer = torch.optim.SGD(model.parameters(), lr=0, fused={fused})
        scaler = torch.amp.GradScaler("cpu")
        model[2].bias.register_hook(lambda gradient: gradient * torch.inf if step == 16 else gradient)
        for step in range(1, 21):
            optimizer.zero_grad()
            scaler.scale(F.mse_loss(model(x), y)).backward()
            scaler.step(optimizer)
            scaler.update()""")
    norms = [norm for _, norm in profile.ranks[0].health.gradient_norm]
    assert max(norms) == pytest.approx(min(norms)) and profile.variables["scaler"].get_scale() == 2**15


@pytest.mark.parametrize("fused", [False, True])
def test_a_scalers_skips_are_no_fault_and_its_scale_is_taken_off(record, fused):
    profile = record(f"""
        optimizer = torch.optim.SGD(model.parameters(), lr=0, fused={fused})
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**30)
        for step in range(40):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = F.mse_loss(model(x).float(), y) * (torch.inf if step == 25 else 1)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()""")
    health, seen = profile.ranks[0].health, profile.variables
    assert seen["scaler"].get_scale() < 2.0**20 and not finding_of(profile)
    assert health.loss[-1] == [40, pytest.approx(seen["loss"].item())]
    assert health.layers[0].norm == pytest.approx(seen["model"][0].weight.grad.norm().item(), rel=0.05)


def test_a_bad_batch_that_is_skipped_is_a_note(record):
    profile = record("""
        for step in range(1, 31):
            optimizer.zero_grad()
            loss = model(x).sum() * (torch.nan if step == 12 else 0.001)
            loss.backward()
            if not loss.isfinite():
                optimizer.zero_grad()
            optimizer.step()""")
    assert (finding_of(profile).severity, finding_of(profile).evidence.step) == ("note", 12)


def test_several_models_a_schedule_and_a_penalty(record):
    profile = record("""
        critic = nn.Sequential(nn.Unflatten(1, (1, 1)), nn.Conv1d(1, 2, 1))
        critic[1].bias.requires_grad_(False)
        other = torch.optim.SGD([{"params": [critic[1].weight], "lr": 0.5, 'a "key"': "text"}], momentum=0.9)
        schedule = torch.optim.lr_scheduler.StepLR(other, 1, 0.1)
        for _ in range(12):
            time.sleep(0.05)
            fake = model(x)
            (slope,) = torch.autograd.grad(critic(fake).sum() + torch.inf, fake, retain_graph=True)
            critic(fake.detach()).mean().backward()
            other.step()
            update(critic(fake).mean())
            schedule.step()""")
    (rank,) = profile.ranks
    assert [(model.name, model.family, model.trainable) for model in rank.models] == [
        ("model", "MLP", 289),
        ("critic", "CNN", 2),
    ]
    assert {layer.name for layer in rank.health.layers} >= {
        "critic.1.weight",
        "model.0.weight",
    } and not rank.health.nonfinite
    (group,) = next(each.groups for each in rank.optimizers if each.groups[0].momentum)
    assert group['a "key"'] == "text" and group.last_lr < group.lr


@pytest.mark.parametrize(
    "step",
    [
        "update(fast(x).sum())",
        "optimizer.step(lambda: model(x).sum().backward())",
        "model(x).sum().backward(); compiled_step()",
        "model(x).sum().backward(); with_a_break()",
    ],
    ids=["compiled model", "closure", "compiled optimizer", "eager inside compiled"],
)
def test_other_loops_are_sampled_too(record, step):
    profile = record(f"""
        fast = torch.compile(model, backend="eager", fullgraph=True)
        compiled_step = torch.compile(optimizer.step, backend="eager")
        with_a_break = torch.compile(lambda: torch.compiler.disable(optimizer.step)(), backend="eager")
        for _ in range(9):
            {step}""")
    (rank,) = profile.ranks
    assert (
        len(rank.health.loss) == 9
        and rank.health.layers[0].name == "0.weight"
        and rank.models[0].parameters == 289
    )


def test_a_weight_that_is_infinite_on_purpose(record):
    profile = record("""
        mask = nn.Parameter(torch.tensor([0, -torch.inf] * 8))
        optimizer.add_param_group({"params": [mask]})
        for _ in range(9):
            update(model((x + mask).softmax(1)).sum())""")
    assert len(profile.ranks[0].health.layers) == 5 and not finding_of(profile)


def test_a_strange_optimizer_costs_the_run_its_gradients_alone(record):
    profile = record("""
        class Strange(torch.optim.SGD):
            def step(self): pass
            def zero_grad(self): pass
        optimizer = Strange(model.parameters())
        optimizer.param_groups = [None]
        for _ in range(9):
            update(model(x).sum())""")
    assert profile.ranks[0].steps.count == 9 and "could not be sampled" in profile.warnings[0]


def test_norms_that_are_read_late_as_from_a_gpu(record, monkeypatch):
    def record_event():
        answers = iter([False, True])
        return types.SimpleNamespace(query=lambda: next(answers))

    monkeypatch.setattr("hotstep._torch.tensor_stats.is_on_gpu", lambda tensor: True)
    monkeypatch.setattr(
        torch.cuda, "current_stream", lambda device: types.SimpleNamespace(record_event=record_event)
    )
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    # A busy machine affords one sample. It must fall outside a window, and its event be asked twice.
    script = loop(20, before="hotstep._engine.close_window()", after_loss="time.sleep(0.05)")
    profile = record(script + "hotstep._engine.conclude_health()")
    health, norms = profile.ranks[0].health, profile.variables["norms"]
    assert health.gradient_norm and health.layers[0].mean is None
    assert [value for _, value in health.gradient_norm] == pytest.approx(
        [norms[step - 1] for step, _ in health.gradient_norm]
    )


def test_updates_by_hand():
    model = torch.nn.Linear(4, 1)
    with hotstep.profile() as profile:
        for _ in range(9):
            model.zero_grad()
            model(torch.ones(3, 4)).sum().backward()
    assert [(layer.name, layer.norm) for layer in profile.ranks[0].health.layers] == [
        ("weight", 6),
        ("bias", 3),
    ]


def test_inference_has_a_model_and_no_health(record):
    (rank,) = record("with torch.no_grad():\n    for _ in range(9): model(x)").ranks
    assert (rank.models[0].name, rank.optimizers, rank.health) == ("Sequential", [], None)
