"""What `hotstep.profile()` measures by the clock: phases, functions, and the speed rules on a fresh recording."""

import textwrap

import pytest
import torch

import hotstep
from rule_scripts import BY_NAME, speed
from support import warnings_of

pytestmark = pytest.mark.timing

SLEEPY = """
class Sleep(torch.autograd.Function):
    @staticmethod
    def forward(ctx, value):
        time.sleep(0.008)
        return value.clone()

    @staticmethod
    def backward(ctx, gradient):
        time.sleep(0.012)
        return gradient

def load(*_):
    time.sleep(0.024)
    return x

def batches():
    while True:
        yield load()

model.register_forward_hook(lambda module, args, output: Sleep.apply(output))
optimizer.register_step_pre_hook(lambda *_: time.sleep(0.004))

def learn(output):
    time.sleep(0.006)
    update(output.sum())
    time.sleep(0.016)
"""
FEEDS = {
    "loader": "for batch in DataLoader(range(14), collate_fn=load):\n    time.sleep(0.010)\n    learn(model(batch))",
    "function": "for i in range(14):\n    batch = load(i)\n    batch = batch.float()\n    learn(model(batch))",
    "generator": "for i, batch in zip(range(14), batches()):\n    learn(model(batch))",
    "inline": "for i in range(14):\n    learn(model(load()))",
    "caller": "def step(batch):\n    learn(model(batch))\nfor i in range(14):\n    data = load()\n    step(data)",
    "prefetch": "batch = load()\nfor i in range(14):\n    output = model(batch)\n    batch = load()\n    learn(output)",
}


@pytest.mark.parametrize("feed", FEEDS)
def test_phases(record, feed):
    sleeps = {
        "data_fetch": 24,
        "data_prep": 10 * (feed == "loader"),
        "forward": 8,
        "loss": 6,
        "backward": 12,
        "optimizer": 4,
        "other": 16,
    }
    steps = record(SLEEPY + FEEDS[feed]).ranks[0].steps
    assert steps.phases == pytest.approx(
        {phase: ms / sum(sleeps.values()) for phase, ms in sleeps.items()}, abs=0.05
    )
    assert steps.samples_per_s == pytest.approx(32e6 / steps.mean_us)


def test_plain_python_counts(record):
    profile = record("""
        def twice():
            time.sleep(0.02)  # <- twice
        def once(depth):
            return once(depth - 1) if depth else time.sleep(0.01)
        for x, y in loader:
            twice(), once(3)
            update(model(x).sum())""")
    functions = {row.name: row for row in profile.table("function")}
    assert functions["twice"].cpu_us / functions["once"].cpu_us == pytest.approx(2, rel=0.2)
    assert functions["once"].calls == 4 * functions["twice"].calls
    first = profile.table("line")[0]
    assert (first.line, first.source, first.self_python_us) == (
        profile.line["twice"],
        "time.sleep(0.02)  # <- twice",
        first.cpu_us,
    )


FIRST_OF_EACH_RULE = {script.rules[0]: script.name for script in reversed(speed.SCRIPTS) if script.rules}
# These need something of the recorder that their rule's first script does not.
OTHER_SIGNALS = [
    "slow-read-by-hand",
    "tiny-slice",
    "pickle-every-step",
    "printed-tensor",
    "dense-embedding",
    "automatic-collections",
]


@pytest.mark.parametrize("name", [*FIRST_OF_EACH_RULE.values(), *OTHER_SIGNALS])
def test_the_recorder_leads_a_speed_rule_to_its_line(record, name):
    """Near misses and false alarms are judged from recordings, in tests/rules."""
    script = BY_NAME[name]
    (warning,) = [each for each in warnings_of(record(script.body)) if each.rule == script.rules[0]]
    script.check_location(warning)


# The recordings of the next two are too large to keep.
def test_a_loop_is_found_in_a_step_that_no_window_can_hold(record):
    profile = record(BY_NAME["loop-over-pairs"].body.replace("X[:16]", "X[:100]"))
    assert [(each.rule, each.line) for each in warnings_of(profile)] == [("python-loop", profile.line["at"])]


def test_data_sorted_by_length_is_no_drift(record):
    profile = record("""
        table, model = nn.Embedding(10, 16), nn.GRUCell(16, 16)
        optimizer = torch.optim.SGD([*table.parameters(), *model.parameters()], lr=0)
        for step in range(64):
            state = torch.zeros(32, 16)
            for words in table(torch.randint(10, (32, 4 + 2 * step))).unbind(1):
                state = model(words, state)
            update(state.square().mean())""")
    assert "step-drift" not in [each.rule for each in warnings_of(profile)]


@pytest.mark.parametrize(
    ("rules", "batch", "body"),
    [
        ([], 32, "update(model(x).sum())"),
        (["tiny-batch"], 1, "update(model(x).sum())"),
        (["missing-no-grad"], 32, "model(x)"),
        (["python-loop"], 32, "update(model(x).sum() + sum(x[i, j] for i in range(32) for j in range(16)))"),
    ],
)
def test_rules_on_a_bare_trace(tmp_path, one_thread, rules, batch, body):
    model = torch.nn.Sequential(torch.nn.Linear(16, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 64))
    optimizer = torch.optim.SGD(model.parameters(), lr=0)

    def update(loss):
        loss.backward()
        optimizer.step()

    step = compile(textwrap.dedent(body), "step", "exec")
    x = torch.ones(batch, 16)
    with torch.profiler.profile(record_shapes=True) as prof:
        for _ in range(8):
            exec(step, {"model": model, "update": update, "x": x})
    prof.export_chrome_trace(str(tmp_path / "t.json"))
    profile = hotstep.load(tmp_path / "t.json")
    assert profile.ranks[0].steps.count == 8
    assert [(finding.rule, finding.line) for finding in warnings_of(profile)] == [
        (rule, None) for rule in rules
    ]
