"""Each rule on scripts that commit its fault, with the line marked, and on near misses that must stay quiet."""

import textwrap

import pytest
import torch

import hotstep

pytestmark = pytest.mark.timing

# Enough work that a step is not all overhead.
WIDE = """
model = nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
"""

FAULTS = [
    ("data-loading", """
        class Slow(Dataset):
            def __len__(self):
                return 160
            def __getitem__(self, i):
                time.sleep(0.001)  # <- related
                return X[i]
        slow = DataLoader(Slow(), batch_size=16)  # <- at
        for x in slow:
            update(model(x).sum())"""),
    ("data-loading", """
        def read(i):
            time.sleep(0.02)  # <- at
            return X[i : i + 32]
        for i in range(12):
            x = read(i)  # <- related
            update(model(x).sum())"""),
    ("data-loading", """
        def augmented(batches):
            for x, y in batches:
                time.sleep(0.02)  # <- at
                yield x
        for x in augmented(loader):  # <- related
            update(model(x).sum())"""),
    ("data-loading", """
        def encode(rows):
            time.sleep(0.02)  # <- at
            return rows * 2
        for rows, y in loader:
            x = encode(rows)  # <- related
            update(model(x).sum())"""),
    ("python-loop", """
        for x, y in loader:
            out, loss = model(x), 0
            for i in range(len(x)):  # <- at
                for j in range(4):
                    loss = loss + (out[i] - x[i, j]) ** 2  # <- related
            update(loss.sum() / 128)"""),
    ("python-loop", """
        for x, y in loader:
            out = torch.stack([model(row) for row in x])  # <- at
            update(out.sum())"""),
    ("python-loop", """
        def distances(points):
            out = torch.zeros(len(points), len(points))
            for i in range(len(points)):  # <- at
                for j in range(len(points)):
                    out[i, j] = (points[i] - points[j]).norm()
            return out
        for step in range(5):
            update(model(x).sum() * distances(X[:100]).mean())"""),
    ("missing-no-grad", """
        def validate():
            model.eval()
            return sum(model(x).sum().item() for x, y in loader)  # <- at
        for x, y in loader:
            update(model(x).sum())
        validate()"""),
    ("missing-no-grad", """
        for training in (True, False) * 2:
            for x, y in loader:
                out = model(x)  # <- at
                if training:
                    update(out.sum())"""),
    ("missing-no-grad", "for _ in range(20):\n    model(x).detach()  # <- at"),
    ("tiny-batch", """
        SIZE = 2  # <- related
        small = DataLoader(
            TensorDataset(X, Y),
            batch_size=SIZE,  # <- at
        )
        for x, y in small:
            update(model(x).sum())"""),
    ("tiny-batch", """
        for i in range(200):
            x = X[i : i + 1]  # <- at
            update(model(x).sum())"""),
]  # fmt: skip

HEALTHY = {
    "a loader with a tiny model": "for _ in range(5):\n    for x, y in loader:\n        update(model(x).sum())",
    "workers with nothing to do": """
        quick = DataLoader(TensorDataset(X.repeat(4, 1)), batch_size=32, num_workers=2, persistent_workers=True)
        for _ in range(3):
            for (x,) in quick:
                update(model(x).sum())""",
    "slow logging": WIDE + "for i in range(12):\n    x = X[i : i + 32]\n    update(model(x).sum())\n    time.sleep(0.02)",
    "operators on the whole batch": """
        def spectrum(x):
            return torch.fft.rfft(x.repeat(32, 256)).abs()[:32, :16] / 256
        for x, y in loader:
            x = spectrum(x)
            update(model(x).sum())""",
    "a check of shapes before a slow set-up": """
        import gc
        with torch.no_grad():
            model(x)
        for _ in range(3):
            gc.collect()
        for x, y in loader:
            update(model(x).sum())""",
    "a loop over time": """
        cell = nn.Linear(16, 16)
        optimizer.add_param_group({"params": cell.parameters()})
        for x, y in loader:
            state = torch.zeros_like(x)
            for t in range(60):
                state = torch.tanh(cell(state) + x * t)
            update(model(state).sum())""",
    "a loop over a few heads": """
        heads = nn.ModuleList(nn.Linear(16, 4) for _ in range(4))
        optimizer.add_param_group({"params": heads.parameters()})
        for x, y in loader:
            for _ in range(12):
                x = torch.cat([head(x).tanh() for head in heads], 1)
            update(model(x).sum())""",
    "an output changed in place": """
        for x, y in loader:
            out = model(x.view(4, 8, 16))
            out /= 2
            update(out.sum())""",
    "losses summed before one backward": "for _ in range(4):\n    update(sum(model(x).sum() for x, y in loader))",
    "a frozen backbone": WIDE + """
backbone = nn.Linear(16, 16).requires_grad_(False).eval()
for x, y in loader:
    update(model(backbone(x)).sum())""",
    "one check of shapes": "model(x)\nfor x, y in loader:\n    update(model(x).sum())",
    "one large image a step": """
        model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3))
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for x in DataLoader(torch.randn(8, 8, 192, 192), batch_size=1):
            update(model(x).sum())""",
    "generation": """
        with torch.no_grad():
            token = X[:1]
            for _ in range(50):
                token = model(token).expand(1, 16).softmax(1).sort().values""",
    "sequence first": """
        model = nn.GRU(16, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for i in range(10):
            update(model(X.view(4, 64, 16))[0].sum())""",
}  # fmt: skip


@pytest.fixture
def record(record):
    """These losses have no minimum, so any step towards one would end in an explosion."""
    return lambda script: record(
        "optimizer = torch.optim.SGD(model.parameters(), lr=0)\n" + textwrap.dedent(script)
    )


def warnings_of(profile):
    return [finding for finding in profile.findings if finding.severity != "note"]


@pytest.mark.parametrize(("rule", "script"), FAULTS, ids=[rule for rule, _ in FAULTS])
def test_faults_are_found_at_their_line(record, rule, script):
    profile = record(script)
    (finding,) = warnings_of(profile)
    assert (finding.rule, finding.file, finding.line) == (rule, "script.py", profile.line["at"])
    assert "related" not in profile.line or profile.line["related"] in [
        place.line for place in finding.related
    ]
    assert 0 < finding.saving <= 1 and finding.evidence


def test_slow_data_hides_no_other_fault(record):
    profile = record("""
        def collate(rows):
            time.sleep(0.012)
            return torch.stack(rows)
        for x in DataLoader(X[:40], batch_size=1, collate_fn=collate):
            update(model(x).sum())""")
    assert [finding.rule for finding in warnings_of(profile)] == ["data-loading", "tiny-batch"]


@pytest.mark.parametrize("name", HEALTHY)
def test_near_misses_stay_quiet(record, name):
    assert warnings_of(record(HEALTHY[name])) == []


@pytest.mark.parametrize(
    ("rules", "batch", "body"),
    [
        ([], 32, "update(model(x).sum())"),
        (["tiny-batch"], 1, "update(model(x).sum())"),
        (["missing-no-grad"], 32, "model(x)"),
        (["python-loop"], 32, "update(model(x).sum() + sum(x[i, j] for i in range(32) for j in range(16)))"),
    ],
)
def test_rules_on_a_bare_trace(tmp_path, rules, batch, body):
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
