"""Every operator gets its line and its module; backward work goes back to them."""

import sys

import pyarrow as pa

NET = """
class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear1 = nn.Linear(16, 16)

    def forward(self, x):
        x = self.linear1(x)  # <- linear
        return x.tanh()  # <- tanh

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleDict({"layers": nn.ModuleList([Block(), Block()])})

    def forward(self, x):
        for layer in self.encoder["layers"]:
            x = layer(x)
        return x.sin()  # <- sin

net = Net()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
"""


def places(profile, name):
    events = pa.table(profile.events).to_pylist()
    return {(event["line"], event["module"]) for event in events if event["name"] == name}


def test_forward_and_backward_operators(record):
    profile = record(NET + "for x, y in loader:\n    update(net(x).cos().sum())  # <- cos")
    line, blocks = profile.line, ["encoder.layers.0", "encoder.layers.1"]
    for name in ("aten::addmm", "AddmmBackward0", "torch::autograd::AccumulateGrad"):
        assert places(profile, name) == {(line["linear"], f"{block}.linear1") for block in blocks}
    for name in ("aten::tanh", "aten::tanh_backward"):
        assert places(profile, name) == {(line["tanh"], block) for block in blocks}
    assert places(profile, "SinBackward0") == {(line["sin"], "Net")}
    assert places(profile, "CosBackward0") == {(line["cos"], None)}
    assert {row.name for row in profile.table("module")} == {
        "Net",
        *blocks,
        *(f"{block}.linear1" for block in blocks),
    }


def test_backward_of_a_write_into_a_view(record):
    profile = record("""
        for x, y in loader:
            out = torch.zeros(2)
            out[0] = model(x).sum()  # <- write
            update(out.sum())""")
    assert places(profile, "torch::autograd::CopySlices") == {(profile.line["write"], None)}


def test_the_range_in_which_a_window_closes_is_not_charged_for_that(record):
    profile = record("for x, y in loader:\n    update(model(x).sum())")
    (line,) = (row for row in profile.table("line") if row.source == "optimizer.step()")
    (update,) = (row for row in profile.table() if row.name.startswith("Optimizer.step"))
    assert update.calls == line.calls and update.cpu_us <= line.cpu_us


def test_thousands_of_tiny_operators_each_find_their_line(record):
    profile = record("""
        for _ in range(600):
            x.neg()  # <- neg
            x.abs()  # <- abs
            x.t()  # <- t""")
    events = pa.table(profile.events).to_pylist()
    right = [
        event["line"] == profile.line[event["name"][6:]]
        for event in events
        if event["name"][6:] in profile.line
    ]
    assert len(right) >= 1800 and sum(right) / len(right) > 0.99


def test_a_model_whose_forward_is_called_directly_keeps_its_paths(record):
    profile = record(NET + "for x, y in loader:\n    update(net.forward(x).sum())")
    assert {module for _, module in places(profile, "aten::addmm")} == {
        "encoder.layers.0.linear1",
        "encoder.layers.1.linear1",
    }


def test_two_models_are_told_apart(record):
    profile = record("""
        critic = nn.Sequential(nn.Linear(1, 1))
        for x, y in loader:
            update(critic(model(x)).sum())""")
    assert {module for _, module in places(profile, "aten::addmm")} == {"model.0", "model.2", "critic.0"}


def test_compiled_work_goes_to_its_call_site(record):
    profile = record(
        NET
        + "fast = torch.compile(net, backend='aot_eager')\nfor x, y in loader:\n    out = fast(x)  # <- call\n    update(out.sum())"
    )
    assert {line for name in ("aten::tanh", "aten::tanh_backward") for line, _ in places(profile, name)} == {
        profile.line["call"]
    }


def test_validation_gets_a_window_of_its_own(record):
    profile = record("""
        for x, y in loader:
            update(model(x).sum())
        with torch.no_grad():
            for x, y in loader:
                model(x).argmax()  # <- argmax""")
    assert places(profile, "aten::argmax") == {(profile.line["argmax"], None)}


def test_memory_goes_to_the_line_that_holds_it_at_the_peak(record):
    profile = record("""
        for x, y in loader:
            scratch = torch.zeros(1 << 20)  # <- big
            update(model(x).sum())
            del scratch""")
    (memory,) = profile.ranks[0].memory
    assert memory.by_line[0] == {
        "file": "script.py",
        "line": profile.line["big"],
        "bytes": 4 << 20,
        "blocks": 1,
    }
    assert memory.by_op[0].name == "aten::zeros" and memory.by_module
    assert profile.table("line", "self_cpu_bytes")[0].line == profile.line["big"]


def test_another_tracer_is_left_in_place(record):
    def debugger(frame, event, argument):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        profile = record("for x, y in loader:\n    update(model(x).sum())")
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)
    assert profile.table("module")
    assert profile.table("line") if sys.version_info >= (3, 12) else "debugger" in " ".join(profile.warnings)
