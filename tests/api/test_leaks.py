"""Graphs and tensors that pile up, traced to the variable and the line that keep them."""

import gc
import time

import pytest

from hotstep._recorder.collectors import heap_walk
from support import unclocked


@pytest.fixture(autouse=True)
def without_earlier_leaks():
    """Their being freed in the middle of a test would hide its own."""
    gc.collect()


CASES = [
    ("graph-retained", "total", """
        total = 0
        for _ in range(40):
            loss = model(x).square().mean()
            update(loss)
            total += loss if FAULT else loss.detach()  # <- at"""),
    ("graph-retained", "meter.sum", """
        class Meter:
            sum = 0
            def add(self, value):
                self.sum = self.sum + value  # <- at
        def epoch():
            meter = Meter()
            for _ in range(20):
                loss = model(x).square().mean()
                update(loss)
                meter.add(loss if FAULT else loss.item())  # <- related
        epoch(), epoch()"""),
    ("graph-retained", "log['late']", """
        log = {"early": [], "late": []}
        for step in range(700):
            loss = model(x).square().mean()
            update(loss)
            log["early"].append(loss.item())
            if step > 600:
                log["late"].append(loss if FAULT else loss.item())  # <- at"""),
    ("graph-retained", "losses", """
        weight, losses = torch.ones(16, requires_grad=True), []
        optimizer = torch.optim.SGD([weight], lr=0)
        for _ in range(40):
            loss = (x * weight).sum()
            update(loss)
            losses.append(loss)  # <- at
            losses = losses if FAULT else losses[-3:]"""),
    ("graph-retained", "average", """
        average = torch.zeros(16, 16)
        for _ in range(1000):
            update(model(x).square().mean())
            weight = model[0].weight if FAULT else model[0].weight.detach()
            average = 0.99 * average + 0.01 * weight  # <- at"""),
    ("memory-growth", "snapshots", """
        import copy
        spare, snapshots = nn.Linear(256, 256), []
        for _ in range(60):
            update(model(x).square().mean())
            snapshots.append(copy.deepcopy(spare))  # <- at
            snapshots = snapshots if FAULT else []"""),
    ("memory-growth", "kept", """
        import collections
        kept = collections.deque(maxlen=None if FAULT else 20)
        for _ in range(100):
            update(model(x).square().mean())
            kept.append(torch.ones(16, 1024)[0])  # <- at"""),
    ("memory-growth", "cache", """
        def make_hook():
            cache = {}
            def hook(module, args, output):
                cache[len(cache) * FAULT] = output.detach().repeat(64, 1).numpy()  # <- at
            return hook
        model[0].register_forward_hook(make_hook())
        for _ in range(80):
            update(model(x).square().mean())"""),
    ("memory-growth", "outputs", """
        outputs = []
        for epoch in range(6):
            for _ in range(30):
                update(model(x).square().mean())
                if epoch >= 3 or not FAULT:
                    outputs += [{"features": torch.ones(8192)}]  # <- at
            outputs = outputs if FAULT else []"""),
    ("memory-growth", "seen", """
        seen, ballast = [], torch.ones(4_000_000)
        for step in range(100):
            update(model(x).square().mean())
            seen.append(torch.ones(16384))  # <- at
            seen, ballast = seen if FAULT else [], ballast if step < 60 else None"""),
    ("memory-growth", "features", """
        import functools
        @functools.lru_cache(maxsize=None if FAULT else 8)  # <- at
        def features(step):
            return torch.ones(16384)
        for step in range(80):
            update(model(x).square().mean() * features(step)[0])"""),
    ("memory-growth", "history['scores']", """
        history = {"loss": [], "scores": []}
        for _ in range(120):
            update(loss := model(x).square().mean())
            history["loss"].append(loss.item())
            history["scores"].append(torch.rand(64, 1024 if FAULT else 1).tolist())  # <- at"""),
    ("memory-growth", "replies", """
        replies = {}
        for step in range(100):
            update(model(x).square().mean())
            replies[step * FAULT] = str(step) * 300_000  # <- at"""),
]  # fmt: skip


@pytest.mark.parametrize(
    ("rule", "name", "script"),
    [
        pytest.param(
            *case,
            id=case[1],
            marks=[pytest.mark.timing] * (case[0] == "memory-growth" or case[1] == "average"),
        )
        for case in CASES
    ],
)
def test_a_leak_and_its_near_miss(judge, rule, name, script):
    assert f"`{name}`" in judge(rule, script).message


@pytest.mark.timing
def test_searches_that_cost_more_than_their_budget_still_name_the_variable(judge, monkeypatch):
    take = heap_walk.take
    monkeypatch.setattr(heap_walk, "take", lambda *arguments: time.sleep(0.1) or take(*arguments))
    rule, name, script = next(case for case in CASES if case[1] == "snapshots")
    assert f"`{name}`" in judge(rule, script).message


@pytest.mark.timing
def test_inputs_that_get_longer_are_no_leak(record):
    profile = record("""
        for step in range(100):
            x = torch.ones(1024 * (1 + step // 10), 16)
            x = x.to("cpu")
            update(model(x).square().mean())""")
    assert "memory-growth" not in [each.rule for each in profile.findings]


@pytest.mark.timing
def test_graphs_that_get_longer_are_not_kept(record):
    profile = record("""
        for step in range(40):
            state = x
            for t in range(20 * step):
                state = state * 0.5 + model[0].bias
            update(model(state).square().mean())""")
    assert "graph-retained" not in [each.rule for each in profile.findings]


@pytest.mark.timing
def test_the_rate_is_what_the_script_keeps(record):
    profile = record("""
        kept = []
        for _ in range(120):
            update(model(x).square().mean())
            kept.append(torch.ones(65536))""")
    (finding,) = unclocked(profile.findings)
    assert finding.evidence.bytes_per_step == pytest.approx(4 * 65536, rel=0.15)


@pytest.mark.timing
def test_a_buffer_that_is_still_filling_is_only_a_note(record):
    profile = record("""
        replay = []
        for _ in range(150):
            update(model(x).square().mean())
            if len(replay) < 100_000:
                replay.append(torch.ones(131072))""")
    assert [(each.rule, each.severity) for each in unclocked(profile.findings)] == [("memory-growth", "note")]


@pytest.mark.timing
def test_the_search_runs_none_of_the_scripts_code_and_keeps_nothing_alive(record):
    profile = record("""
        import weakref
        touched, survivors = [], []
        class Proxy(dict):
            def __getattribute__(self, name):
                touched.append(name)
            def __iter__(self):
                touched.append("iter")
            def __len__(self):
                touched.append("len")
        def train():
            proxy, kept = Proxy(a=[x]), []
            for _ in range(60):
                scratch = torch.ones(8)
                update(model(x).square().mean())
                kept.append(torch.ones(65536))
                reference = weakref.ref(scratch)
                del scratch
                survivors.append(reference() is not None)
        train()""")
    assert [each.rule for each in unclocked(profile.findings)] == ["memory-growth"]
    assert profile.variables["touched"] == [] and not any(profile.variables["survivors"])
