"""The collectors, live: what they record must lead a memory or health rule to the marked line.

tests/rules judges the same scripts from recordings, where it also sees a false alarm from any other rule."""

import time

import pytest
import torch

from hotstep._recorder.collectors import heap_walk
from hotstep._torch import tensor_stats
from rule_scripts import BY_NAME, health, memory
from support import findings_of, warnings_of

# ASan holds freed memory back, which looks like a leak.
MEASURES_MEMORY = pytest.mark.unsanitized
# On a busy machine the recorder affords too few heap samples for these, which are near their rules' thresholds.
NEAR_THRESHOLD = {"late-outputs", "leak-beside-a-free", "weight-average", "score-lists", "long-strings"}
FAULTY = [
    pytest.param(script.name, marks=MEASURES_MEMORY if "memory-growth" in script.rules else ())
    for script in memory.SCRIPTS + health.SCRIPTS
    if script.rules and script.name not in NEAR_THRESHOLD
]


@pytest.fixture
def check(record):
    def warnings_from(rule, script):
        return [each for each in warnings_of(record(script.body)) if each.rule == rule]

    def check(name):
        script = BY_NAME[name]
        (rule,) = script.rules
        (warning,) = warnings_from(rule, script)
        script.check_location(warning)
        if script.has_near_miss:
            assert warnings_from(rule, script.near_miss()) == []

    return check


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_and_its_near_miss(check, name):
    check(name)


@MEASURES_MEMORY
@pytest.mark.parametrize(
    ("name", "size", "larger"), [("score-lists", "1024", "3072"), ("long-strings", "300_000", "900_000")]
)
def test_the_retainer_of_python_numbers_or_strings_is_named(record, name, size, larger):
    script = BY_NAME[name]
    (finding,) = findings_of(record(script.body.replace(size, larger)), "memory-growth")
    script.check_location(finding)


@MEASURES_MEMORY
def test_heap_walks_that_cost_more_than_their_budget_still_name_the_variable(check, monkeypatch):
    walk = heap_walk.walk
    monkeypatch.setattr(heap_walk, "walk", lambda *arguments: time.sleep(0.1) or walk(*arguments))
    check("module-snapshots")


@pytest.mark.parametrize("name", ["deep-sigmoids", "dead-relus"])
@pytest.mark.unsanitized
def test_samples_that_cost_more_than_their_budget_still_show_a_fault(check, monkeypatch, name):
    measure = tensor_stats.measure
    monkeypatch.setattr(tensor_stats, "measure", lambda tensors: time.sleep(0.02) or measure(tensors))
    check(name)


def test_backward_passes_before_training_do_not_use_up_the_window(record):
    profile = record(BY_NAME["gradients-inspected-before-training"].body)
    assert "aten::cosh" in [row.name for row in profile.table()]


@MEASURES_MEMORY
def test_the_heap_walk_runs_none_of_the_scripts_code_and_keeps_nothing_alive(record):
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
    assert findings_of(profile, "memory-growth")
    assert profile.variables["touched"] == [] and not any(profile.variables["survivors"])


def test_watched_weights_can_still_be_swapped(record):
    profile = record("""
        spare = nn.Parameter(torch.ones(1))
        optimizer.add_param_group({"params": [spare]})
        for _ in range(8):
            update(model(x).square().mean())
        for weight in (spare, *model.parameters(), model[0].bias.grad):
            torch.utils.swap_tensors(weight, type(weight)(weight.detach().clone()))""")
    assert findings_of(profile, "unused-parameters")


def test_patched_functions_still_pickle(record):
    profile = record("import pickle\ncopy = pickle.loads(pickle.dumps(torch.set_num_threads))\ncopy(1)")
    assert profile.variables["copy"] is torch.set_num_threads


def test_a_module_made_inside_compiled_code_breaks_no_graph(record):
    profile = record("""
        class Shift(nn.Module):
            def forward(self, x):
                return x + 1
        compiled = torch.compile(lambda x: Shift()(nn.ReLU()(model(x))), backend="eager", fullgraph=True)
        for _ in range(3):
            update(compiled(x).mean())""")
    assert profile.ranks[0].steps.count == 3
