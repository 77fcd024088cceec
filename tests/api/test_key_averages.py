"""hotstep's key_averages() against torch's, on models drawn from a seed."""

import contextlib
import json
import random

import pytest
import torch
from torch import nn
from torch.profiler import profile, record_function
from torch.utils.flop_counter import FlopCounterMode

import hotstep

FIELDS = [
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "device_time_total",
]


class Annotated(nn.Module):
    def __init__(self, name, inner):
        super().__init__()
        self.name, self.inner = name, inner

    def forward(self, x):
        with record_function(self.name):
            return self.inner(x)


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def draw_layer(draw, width):
    recurrent = draw.choice([nn.LSTM, nn.GRU])(width, width, batch_first=True)
    return draw.choice(
        [
            lambda: nn.Linear(width, width, bias=draw.random() < 0.5),
            lambda: nn.Sequential(
                Lambda(lambda x: x.mT),
                nn.Conv1d(width, width, 3, padding=1),
                nn.BatchNorm1d(width),
                Lambda(lambda x: x.mT),
            ),
            lambda: nn.TransformerEncoderLayer(width, 2, 16, batch_first=True),
            lambda: nn.Sequential(recurrent, Lambda(lambda out: out[0])),
            lambda: draw.choice([nn.GELU(), nn.Dropout(), nn.LayerNorm(width), nn.Softmax(-1)]),
            lambda: Lambda(lambda x: torch.cat(x.chunk(2, -1)[::-1], -1) * x.sum()),
            lambda: Lambda(lambda x: torch.stack([row * 2 for row in x])),
            lambda: Annotated(draw.choice(["same", "same", "Pi", "aten::add"]), draw_layer(draw, width)),
            lambda: Annotated("same", Annotated("same", draw_layer(draw, width))),
        ]
    )()


def profile_a_model(seed, **options):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    width = draw.choice([4, 8])
    model = nn.Sequential(
        nn.Linear(width, width), *(draw_layer(draw, width) for _ in range(draw.randint(2, 5)))
    )
    optimizer = draw.choice([torch.optim.SGD, torch.optim.Adam])(
        model.parameters(), lr=0.01, foreach=draw.random() < 0.5
    )
    options = {"record_shapes": True, "profile_memory": seed % 4 != 0, "with_stack": seed % 3 == 0} | options
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1) if seed % 2 else None
    with profile(schedule=schedule, **options) as prof:
        for step in range(3):
            with torch.no_grad() if step == 1 and draw.random() < 0.3 else contextlib.nullcontext():
                loss = model(torch.randn(draw.randint(2, 3), 5, width)).square().mean()
            if loss.requires_grad:
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
            prof.step()
    return prof


def as_numbers(averages):
    numbers = {
        (row.key, row.is_user_annotation, str(row.input_shapes), field): getattr(row, field)
        for row in averages
        for field in FIELDS
    }
    assert len(numbers) == len(averages) * len(FIELDS)
    return numbers


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.unsanitized] * (n not in (1, 2, 4, 5))) for n in range(24)]
)
def test_rows_equal_torchs(seed):
    if seed % 3 == 0:  # With stacks, torch reads the freed names of any module that it imports meanwhile.
        profile_a_model(seed, with_stack=False)
    prof = profile_a_model(seed)
    for by_shape in (False, True):
        ours = hotstep.key_averages(prof, group_by_input_shape=by_shape)
        assert as_numbers(ours) == pytest.approx(as_numbers(prof.key_averages(by_shape)), abs=1e-4, rel=0)


@pytest.mark.parametrize(
    "key",
    [
        "cpu_time_total",
        "self_cpu_time_total",
        "cpu_memory_usage",
        "self_cpu_memory_usage",
        "count",
        "cuda_time_total",
        "self_cuda_time_total",
        "device_time_total",
        "self_device_memory_usage",
    ],
)
@pytest.mark.unsanitized
def test_the_table_is_torchs(key):
    prof = profile_a_model(1)
    ours, theirs = (
        averages.table(sort_by=key, row_limit=9)
        for averages in (hotstep.key_averages(prof), prof.key_averages())
    )
    # A last digit may round the other way, since torch adds floats.
    assert [(line[:60], line.split()[-1]) for line in ours.splitlines()[:-1]] == [
        (line[:60], line.split()[-1]) for line in theirs.splitlines()[:-1]
    ]


def test_top_level_events_only():
    prof = profile_a_model(2)
    ours, theirs = (
        [row.key for row in averages if row.cpu_parent is None]
        for averages in (hotstep.key_averages(prof), prof.key_averages())
    )
    assert sorted(ours) == sorted(theirs)


def test_the_profile_is_not_used_up(tmp_path):
    prof = profile_a_model(2)
    first = hotstep.key_averages(prof)
    for name in ("a.json", "b.json.gz"):
        prof.export_chrome_trace(str(tmp_path / name))
        assert len(hotstep.load(tmp_path / name).table()) == len(first)
    assert json.loads((tmp_path / "a.json").read_text())["traceEvents"] and prof.events()


def test_a_profile_that_was_exported_already(tmp_path):
    prof = profile_a_model(2)
    prof.export_chrome_trace(str(tmp_path / "a.json"))
    assert as_numbers(hotstep.key_averages(prof)) == as_numbers(prof.key_averages())


def test_what_is_no_finished_profile():
    with pytest.raises(TypeError, match="not str"):
        hotstep.key_averages("trace.json")
    with pytest.raises(RuntimeError, match="no results"):
        hotstep.key_averages(profile())
    with profile() as prof, pytest.raises(RuntimeError, match="no results"):
        hotstep.key_averages(prof)
    assert not [row for row in hotstep.key_averages(prof) if row.key.startswith("aten::")]


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Linear(7, 5), (3, 2, 7)),
        (nn.Linear(7, 5, bias=False), (3, 7)),
        (Lambda(lambda x: x @ x.mT), (2, 3, 4, 5)),
        (nn.Conv1d(4, 6, 3, dilation=2), (2, 4, 17)),
        (nn.Conv2d(4, 6, (3, 5), stride=(2, 1), padding=(1, 0)), (2, 4, 11, 13)),
        (nn.Conv3d(2, 3, 2, stride=2), (1, 2, 5, 6, 7)),
        (nn.ConvTranspose2d(4, 6, 3, stride=2), (2, 4, 5, 5)),
    ],
    ids=str,
)
def test_flops_equal_torchs_counter(tmp_path, layer, shape):
    x = torch.randn(shape, requires_grad=True)
    with FlopCounterMode(display=False) as counter:
        layer(x).sum().backward()
    with profile(record_shapes=True) as prof:
        layer(x).sum().backward()
    prof.export_chrome_trace(str(tmp_path / "t.json"))
    rows = {row.name: row for row in hotstep.load(tmp_path / "t.json").table()}
    for operator, flops in counter.get_flop_counts()["Global"].items():
        row = rows[str(operator).replace(".", "::")]
        assert row.flops == flops
        assert row.flops_per_s == pytest.approx(flops / row.cpu_us * 1e6, rel=1e-3)


def test_flops_of_the_stand_in_equal_torchs():
    with profile(with_flops=True) as prof:
        nn.Linear(9, 3)(nn.Conv2d(4, 6, 3, groups=2)(torch.randn(2, 4, 11, 11)) * 2 + 1)
    ours, theirs = (
        {row.key: row.flops for row in averages}
        for averages in (hotstep.key_averages(prof), prof.key_averages())
    )
    assert ours == theirs and ours["aten::conv2d"] > 0
