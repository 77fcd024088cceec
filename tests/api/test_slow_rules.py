"""The rules of stalls and slow operators, each on a fault with its line marked, and on a near miss."""

import gc
import os

import pytest
import torch

pytestmark = pytest.mark.timing

WIDE = """
        model = nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
        x = X[:128]"""

# Each script is run with FAULT true, and then false.
CASES = [
    ("anomaly-mode", """
        debug = FAULT
        with torch.autograd.set_detect_anomaly(debug):  # <- at
            for _ in range(20):
                update(model(x).square().mean())"""),
    ("checkpoint-stall", WIDE + """
        def save():
            torch.save([torch.ones(1 << 22), model.state_dict()], "last.pt")  # <- at
        for step in range(12):
            update(model(x).square().mean())
            if FAULT:
                save()  # <- related
        save()"""),
    ("checkpoint-stall", WIDE + """
        import gzip, pickle
        for step in range(12):
            update(model(x).square().mean())
            if FAULT:
                with gzip.open("last.gz", "wb") as file:
                    pickle.dump([torch.rand(1 << 16) for _ in range(4)], file)  # <- at"""),
    ("gc-stall", """
        from gc import collect as tidy
        for step in range(5):
            update(model(x).square().mean())
            if FAULT or step == 2:
                tidy()  # <- at"""),
    ("worker-restart", """
        slow_start = DataLoader(X[:64], batch_size=32, num_workers=1, persistent_workers=not FAULT)  # <- at
        for epoch in range(6):
            for x in slow_start:
                update(model(x).square().mean())
                time.sleep(0.004)"""),
    ("tensor-from-list", """
        rows = X.repeat(8, 1).tolist()
        for _ in range(12):
            batch = torch.tensor(rows) if FAULT else X.repeat(8, 1) * torch.tensor([1.0, 2.0]).sum()  # <- at
            update(model(batch).square().mean())"""),
    ("scalar-sync", """
        for _ in range(12):
            out, positive = model(X), 0
            for value in out.detach() if FAULT else out[:2]:
                positive += (value > 0).item()  # <- at
            update(out.square().mean())"""),
    ("scalar-sync", """
        for _ in range(12):
            out = model(x)
            text = f"{out.detach()}" if FAULT else f"{out.mean().item()}"  # <- at
            update(out.square().mean())"""),
    ("growing-cat", """
        seen = torch.zeros(4096 * (not FAULT), 64)
        for _ in range(100):
            update(model(x).square().mean())
            seen = torch.cat([seen if FAULT else seen[1024:], torch.ones(1024, 64)])  # <- at"""),
    ("growing-cat", """
        for _ in range(8):
            states, state = [] if not FAULT else torch.zeros(0, 1024, 16), X.repeat(4, 1)
            for t in range(100):
                state = state * 0.9
                states = torch.cat([states, state[None]]) if FAULT else [*states, state]  # <- at
            update(model(states[-1]).square().mean())"""),
    ("slow-optimizer", """
        model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)) for _ in range(30)))
        optimizer = torch.optim.Adam(model.parameters(), fused=not FAULT)  # <- at
        for _ in range(10):
            update((model(x) - x).square().mean())"""),
    ("slow-optimizer", """
        table = nn.Embedding(100_000, 32, sparse=not FAULT)  # <- at
        optimizer = torch.optim.Adagrad(table.parameters())  # <- related
        for _ in range(10):
            update(table(torch.randint(100_000, (64,))).square().square().mean())"""),
    ("float64", WIDE + """
        if FAULT:
            model, x = model.to(torch.float64), x.double()  # <- at
        for _ in range(10):
            update(model(x).to(torch.float64).square().mean())"""),
    ("unfused-attention", """
        model = nn.Linear(16, 16)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for _ in range(8):
            q = model(X.expand(8, 256, 16))[:, None]
            if FAULT:
                scores = q @ q.mT / 4  # <- at
                out = scores.softmax(-1) @ q  # <- related
            else:
                out = F.scaled_dot_product_attention(q, q, q)
                out = (q[:, :, :1] @ out.mT).softmax(-1) @ out
            update(out.mean())"""),
    ("step-drift", """
        def report(step):
            time.sleep(0.0002 * step if FAULT else 0.002)  # <- at
        for step in range(80):
            update(model(x).square().mean())
            report(step)  # <- related"""),
    ("recompiles", """
        def scaled(x, factor):
            return model(x) * (2 if factor > 100 else 1)
        torch._dynamo.reset()
        compiled = torch.compile(scaled, backend="eager", dynamic=False)  # <- at
        for step in range(7):
            update(compiled(X[: 32 + step * FAULT], 1).square().mean())  # <- related"""),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "script"), CASES, ids=[rule for rule, _ in CASES])
def test_a_fault_and_its_near_miss(judge, rule, script):
    finding = judge(rule, script)
    assert finding.severity == "warning" and 0.1 < finding.saving < 1


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_table_that_the_output_layer_shares_cannot_be_sparse(record, is_tied):
    profile = record(f"""
        table, head = nn.Embedding(50_000, 32), nn.Linear(32, 50_000, bias=False)
        head.weight = table.weight if {is_tied} else head.weight
        model = nn.Sequential(table, head)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(10):
            update(model(torch.randint(50_000, (2,))).mean())""")
    assert any("sparse=True" in each.fix for each in profile.findings) != is_tied


def test_the_steps_between_saves_are_counted(record):
    profile = record("""
        for step in range(1, 21):
            update(model(x).square().mean())
            if step % 5 == 0:
                torch.save(torch.ones(1 << 23), "last.pt")""")
    (finding,) = [each for each in profile.findings if each.rule == "checkpoint-stall"]
    assert "once in 5 steps" in finding.detail


def test_a_queue_that_fills_is_no_growing_tensor(record):
    profile = record("""
        queue = torch.zeros(0, 64)
        for _ in range(200):
            out = model(x)
            update(out.square().mean() + (torch.ones(64, 64) @ queue.T).exp().sum() * 0)
            queue = torch.cat([queue, torch.zeros(128, 64)])
            queue = queue[-4096:]""")
    assert ("growing-cat", "warning") not in [(each.rule, each.severity) for each in profile.findings]


def test_unfreezing_layers_is_no_drift(record):
    profile = record("""
        model = nn.Sequential(nn.Linear(16, 512), *(nn.Linear(512, 512) for _ in range(7))).requires_grad_(False)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for step in range(80):
            model[-1 - step // 10].requires_grad_(True)
            update(model(X).square().mean())""")
    assert "step-drift" not in [each.rule for each in profile.findings]


def test_data_sorted_by_length_gets_no_warning(record):
    profile = record("""
        table, model = nn.Embedding(10, 16), nn.GRUCell(16, 16)
        optimizer = torch.optim.SGD([*table.parameters(), *model.parameters()], lr=0)
        for step in range(64):
            state = torch.zeros(32, 16)
            for words in table(torch.randint(10, (32, 4 + 2 * step))).unbind(1):
                state = model(words, state)
            update(state.square().mean())""")
    assert ("step-drift", "warning") not in [(each.rule, each.severity) for each in profile.findings]


def test_pythons_own_collections(record):
    thresholds = gc.get_threshold()
    try:
        profile = record("""
            import gc
            gc.set_threshold(20_000, 1, 1)  # <- at
            for step in range(8):
                kept = [[[]] for _ in range(60_000)]
                update(model(x).square().mean())""")
    finally:
        gc.set_threshold(*thresholds)
    (finding,) = [each for each in profile.findings if each.rule == "gc-stall"]
    assert finding.line == profile.line["at"] and "gc.freeze()" in finding.fix


def test_the_constant_behind_a_setting_is_named(record):
    threads = 8 * len(os.sched_getaffinity(0))
    profile = record(f"""
        config = {{"threads": {threads}}}  # <- constant
        torch.set_num_threads(config["threads"])  # <- at
        model = nn.Sequential(nn.Linear(16, 1024), nn.GELU(), nn.Linear(1024, 1024))
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for _ in range(25):
            update(model(X).square().mean())""")
    (finding,) = [each for each in profile.findings if each.rule == "thread-oversubscription"]
    assert finding.line == profile.line["at"] and finding.evidence.threads == threads
    assert [(each.line, each.role) for each in finding.related] == [
        (profile.line["constant"], "threads is set here")
    ]


def test_patched_functions_still_pickle(record):
    profile = record("import pickle\ncopy = pickle.loads(pickle.dumps(torch.set_num_threads))\ncopy(1)")
    assert profile.variables["copy"].__wrapped__ is torch.set_num_threads


def test_a_module_made_inside_compiled_code_breaks_no_graph(record):
    profile = record("""
        class Shift(nn.Module):
            def forward(self, x):
                return x + 1
        compiled = torch.compile(lambda x: Shift()(nn.ReLU()(model(x))), backend="eager", fullgraph=True)
        for _ in range(3):
            update(compiled(x).mean())""")
    assert profile.ranks[0].steps.count == 3
