"""Steps and phases of real loops. Sleeps make the phases known."""

import runpy

import pytest
import torch

import hotstep

LOOPS = {
    "plain": (8, 0, "for x, y in loader:\n    update(F.mse_loss(model(x), y))"),
    "accumulation": (2, 0, """
        for i, (x, y) in enumerate(loader):
            model(x).sum().backward()
            if i % 4 == 3:
                optimizer.step()"""),
    "two optimizers": (8, 0, """
        critic = nn.Linear(1, 1)
        other = torch.optim.SGD(critic.parameters(), lr=0.0001)
        for x, y in loader:
            critic(model(x).detach()).sum().backward()
            other.step()
            update(critic(model(x)).sum())"""),
    "a new optimizer for each step": (8, 0, """
        for x, y in loader:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
            update(model(x).sum())"""),
    "folds": (12, 3, """
        models = [nn.Sequential(nn.Linear(16, 1)) for fold in range(3)]
        for model in models:
            optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
            for x in X.split(64):
                update(model(x).sum())
            with torch.no_grad():
                model(X)"""),
    "a teacher that was trained first": (16, 0, """
        for x, y in loader:
            update(model(x).sum())
        teacher, model = model.eval(), nn.Linear(16, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.0001)
        for x, y in loader:
            with torch.no_grad():
                y = teacher(x)
            update(F.mse_loss(model(x), y))"""),
    "closure": (4, 0, """
        lbfgs = torch.optim.LBFGS(model.parameters(), max_iter=3)
        def closure():
            lbfgs.zero_grad()
            loss = F.mse_loss(model(x), y)
            loss.backward()
            return loss
        for _ in range(4):
            lbfgs.step(closure)"""),
    "skipped updates": (8, 0, """
        scaler = torch.amp.GradScaler("cpu")
        for i, (x, y) in enumerate(loader):
            optimizer.zero_grad()
            scaler.scale(model(x).sum() * (float("inf") if i % 2 else 1)).backward()
            scaler.step(optimizer)
            scaler.update()"""),
    "an optimizer that raises": (7, 0, """
        class Moody(torch.optim.SGD):
            def step(self, fail):
                if fail:
                    raise ValueError
                super().step()
        moody = Moody(model.parameters(), lr=0.1)
        for i, (x, y) in enumerate(loader):
            model(x).sum().backward()
            try:
                moody.step(i == 3)
            except ValueError:
                pass"""),
    "validation": (16, 16, """
        for epoch in range(2):
            model.train()
            for x, y in loader:
                update(model(x).sum())
            model.eval()
            with torch.no_grad():
                for x, y in loader:
                    model(x)"""),
    "one loop for both": (16, 16, """
        for training in (True, False) * 2:
            for x, y in loader:
                loss = model(x).sum()
                if training:
                    update(loss)"""),
    "updates by hand": (8, 0, """
        for x, y in loader:
            model(x).sum().backward()
            for weight in model.parameters():
                weight.data -= 0.001 * weight.grad"""),
    "no module": (8, 0, "for x, y in loader:\n    update((x @ model[0].weight).sum())"),
    "inference": (8, 0, "with torch.inference_mode():\n    for x, y in loader:\n        nn.MSELoss()(model(x), y)"),
    "checkpointing": (8, 0, """
        from torch.utils.checkpoint import checkpoint
        for x, y in loader:
            update(checkpoint(model, x, use_reentrant=False).sum())"""),
    "marks": (4, 0, """
        for i, (x, y) in enumerate(loader):
            update(model(x).sum())
            if i % 2:
                hotstep.step()"""),
    "compiled model": (8, 0, """
        fast = torch.compile(model, backend="eager", fullgraph=True)
        for x, y in loader:
            update(fast(x).sum())"""),
    "compiled in place": (8, 0, """
        class Own(nn.Sequential):
            def forward(self, x):
                return super().forward(x).sin()
        model = Own(*model)
        model.compile(backend="eager", fullgraph=True)
        for x, y in loader:
            update(model(x).sum())"""),
    "compiled step": (8, 0, """
        @torch.compile(backend="eager")
        def step(x):
            update(model(x).sum())
        for x, y in loader:
            step(x)"""),
    "compiled optimizer": (8, 0, """
        step = torch.compile(optimizer.step, backend="eager")
        for x, y in loader:
            model(x).sum().backward()
            step()"""),
}  # fmt: skip


@pytest.mark.parametrize("name", LOOPS)
def test_steps_are_counted_and_results_unchanged(record, name):
    from torch._dynamo.utils import counters

    def outcome(variables):
        compiled = {key: dict(counters[key]) for key in ("graph_break", "stats")}
        counters.clear()
        torch._dynamo.reset()
        weights = [weight.detach().numpy().tobytes() for weight in variables["model"].parameters()]
        return weights, torch.rand(1), compiled

    steps, evaluation, script = LOOPS[name]
    counters.clear()
    profile = record(script)
    watched = outcome(profile.variables)
    (rank,) = profile.ranks
    assert (rank.steps.count, rank.evaluation.count if rank.evaluation else 0) == (steps, evaluation)
    assert sum(rank.steps.phases.values()) == pytest.approx(1, abs=0.001)
    assert profile.table()
    assert watched == outcome(runpy.run_path("script.py"))


def test_a_block_with_no_step_still_has_its_operators():
    with hotstep.profile() as profile:
        torch.ones(8, 8) @ torch.ones(8, 8)
        with pytest.raises(RuntimeError, match="after its `with` block"):
            profile.report()
    assert profile.ranks[0].steps is None and "no step" in profile.warnings[0]
    assert {row.name: row.calls for row in profile.table()}["aten::ones"] == 2


def test_a_block_that_raises_is_reported_and_torch_is_left_as_it_was():
    model = torch.nn.Linear(2, 2)
    classes = torch.nn.Module, torch.optim.Optimizer, torch.utils.data.DataLoader, torch.autograd
    before = [dict(vars(each)) for each in classes]
    with pytest.raises(RuntimeError, match="shapes") as caught, hotstep.profile() as profile:
        for width in (2, 2, 2, 2, 3):
            model(torch.ones(1, width))
    assert profile.ranks[0].steps.count == 4
    assert not [entry for entry in caught.traceback if "/hotstep/_" in str(entry.path)]
    assert [dict(vars(each)) for each in classes] == before and not torch.autograd._profiler_enabled()


def test_blocks_may_overlap():
    first, second = hotstep.profile(), hotstep.profile()
    first.__enter__()
    profile = second.__enter__()
    first.__exit__(None, None, None)
    torch.nn.Linear(1, 1)(torch.ones(1)).backward()
    second.__exit__(None, None, None)
    assert profile.ranks[0].steps.count == 1


def test_blocks_nest():
    model = torch.nn.Linear(2, 2)
    with hotstep.profile() as outer:
        model(torch.ones(1, 2))
        with hotstep.profile() as inner:
            model(torch.ones(1, 2)).relu()
        model(torch.ones(1, 2))
    assert (outer.ranks[0].steps.count, inner.ranks[0].steps.count) == (3, 1)
    assert {row.name: row.calls for row in inner.table()}["aten::linear"] == 1


def test_the_scripts_own_profiler_is_left_whole(record):
    profile = record("""
        with torch.profiler.profile() as theirs:
            for x, y in loader:
                update(model(x).sum())""")
    assert {row.key: row.count for row in profile.variables["theirs"].key_averages()}["aten::linear"] == 16
    assert profile.ranks[0].steps.count == 8 and "profiler of its own" in " ".join(profile.warnings)


def test_workers_start_outside_the_window_and_it_goes_on(record):
    profile = record("""
        def collate(rows):
            assert not torch.autograd.profiler._is_profiler_enabled
            return torch.stack(rows)
        for x in DataLoader(X, 256, num_workers=1, collate_fn=collate, multiprocessing_context="fork"):
            update(model(x).sum())""")
    assert {row.name: row.calls for row in profile.table()}["aten::linear"] == 2


def test_a_step_of_very_many_operators_is_cut_short(record):
    profile = record("""
        for _ in range(4):
            output = model(x)
            for _ in range(60_000):
                y.neg()
            update(output.sum())""")
    assert profile.ranks[0].steps.count == 4
    assert 0 < {row.name: row.calls for row in profile.table()}["aten::neg"] < 60_000
