"""Scripts for the rules on speed."""

from .script import Script

# These losses have no minimum, so any step towards one would end in an exploding gradient.
NO_UPDATES = "optimizer = torch.optim.SGD(model.parameters(), lr=0)"
# These two do enough work that a step is not all overhead.
WIDE = """
    model = nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)"""
LARGE_BATCH = """
    model = nn.Sequential(nn.Linear(16, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
    x = X[:128]"""

SCRIPTS = [
    Script("slow-dataset", ["data-loading"], NO_UPDATES, """
        class Slow(Dataset):
            def __len__(self):
                return 160
            def __getitem__(self, i):
                time.sleep(0.001)  # <- related
                return X[i]
        slow = DataLoader(Slow(), batch_size=16)  # <- at
        for x in slow:
            update(model(x).sum())"""),
    Script("slow-read-by-hand", ["data-loading"], NO_UPDATES, """
        def read(i):
            time.sleep(0.02)  # <- at
            return X[i : i + 32]
        for i in range(12):
            x = read(i)  # <- related
            update(model(x).sum())"""),
    Script("slow-generator", ["data-loading"], NO_UPDATES, """
        def augmented(batches):
            for x, y in batches:
                time.sleep(0.02)  # <- at
                yield x
        for x in augmented(loader):  # <- related
            update(model(x).sum())"""),
    Script("slow-preparation", ["data-loading"], NO_UPDATES, """
        def encode(rows):
            time.sleep(0.02)  # <- at
            return rows * 2
        for rows, y in loader:
            x = encode(rows)  # <- related
            update(model(x).sum())"""),
    Script("loop-over-elements", ["python-loop"], NO_UPDATES, """
        for x, y in loader:
            out, loss = model(x), 0
            for i in range(len(x)):  # <- at
                for j in range(4):
                    loss = loss + (out[i] - x[i, j]) ** 2  # <- related
            update(loss.sum() / 128)""", window="2:1"),
    Script("loop-over-rows", ["python-loop"], NO_UPDATES, """
        for x, y in loader:
            out = torch.stack([model(row) for row in x])  # <- at
            update(out.sum())""", window="2:1"),
    Script("loop-over-pairs", ["python-loop"], NO_UPDATES, """
        def distances(points):
            out = torch.zeros(len(points), len(points))
            for i in range(len(points)):  # <- at
                for j in range(len(points)):
                    out[i, j] = (points[i] - points[j]).norm()
            return out
        for step in range(5):
            update(model(x).sum() * distances(X[:16]).mean())""", window="2:1"),
    Script("validation-with-graphs", ["missing-no-grad"], NO_UPDATES, """
        def validate():
            model.eval()
            return sum(model(x).sum().item() for x, y in loader)  # <- at
        for x, y in loader:
            update(model(x).sum())
        validate()"""),
    Script("shared-loop-with-graphs", ["missing-no-grad"], NO_UPDATES, """
        for training in (True, False) * 2:
            for x, y in loader:
                out = model(x)  # <- at
                if training:
                    update(out.sum())"""),
    Script("inference-with-graphs", ["missing-no-grad"], NO_UPDATES, "for _ in range(20):\n    model(x).detach()  # <- at"),
    Script("tiny-loader-batch", ["tiny-batch"], NO_UPDATES, """
        SIZE = 2  # <- related
        small = DataLoader(
            TensorDataset(X, Y),
            batch_size=SIZE,  # <- at
        )
        for x, y in small:
            update(model(x).sum())"""),
    Script("tiny-slice", ["tiny-batch"], NO_UPDATES, """
        for i in range(200):
            x = X[i : i + 1]  # <- at
            update(model(x).sum())"""),
    Script("anomaly-mode", ["anomaly-mode"], """
        debug = FAULT
        with torch.autograd.set_detect_anomaly(debug):  # <- at
            for _ in range(20):
                update(model(x).square().mean())"""),
    Script("save-every-step", ["checkpoint-stall"], LARGE_BATCH, """
        def save():
            torch.save([torch.ones(1 << 22), model.state_dict()], "last.pt")  # <- at
        for step in range(12):
            update(model(x).square().mean())
            if FAULT:
                save()  # <- related
        save()"""),
    Script("pickle-every-step", ["checkpoint-stall"], LARGE_BATCH, """
        import gzip, pickle
        for step in range(12):
            update(model(x).square().mean())
            if FAULT:
                with gzip.open("last.gz", "wb") as file:
                    pickle.dump([torch.rand(1 << 16) for _ in range(4)], file)  # <- at"""),
    Script("collect-every-step", ["gc-stall"], """
        from gc import collect as tidy
        for step in range(5):
            update(model(x).square().mean())
            if FAULT or step == 2:
                tidy()  # <- at"""),
    Script("restarting-workers", ["worker-restart"], """
        slow_start = DataLoader(X[:64], batch_size=32, num_workers=1, persistent_workers=not FAULT)  # <- at
        for epoch in range(6):
            for x in slow_start:
                update(model(x).square().mean())
                time.sleep(0.004)"""),
    Script("tensor-from-list", ["tensor-from-list"], """
        rows = X.repeat(8, 1).tolist()
        for _ in range(12):
            batch = torch.tensor(rows) if FAULT else X.repeat(8, 1) * torch.tensor([1.0, 2.0]).sum()  # <- at
            update(model(batch).square().mean())"""),
    Script("item-in-loop", ["scalar-sync"], """
        for _ in range(12):
            out, positive = model(X), 0
            for value in out.detach() if FAULT else out[:2]:
                positive += (value > 0).item()  # <- at
            update(out.square().mean())""", window="2:1"),
    Script("printed-tensor", ["scalar-sync"], """
        for _ in range(12):
            out = model(x)
            text = f"{out.detach()}" if FAULT else f"{out.mean().item()}"  # <- at
            update(out.square().mean())"""),
    Script("cat-across-steps", ["growing-cat"], """
        seen = torch.zeros(4096 * (not FAULT), 64)
        for _ in range(100):
            update(model(x).square().mean())
            seen = torch.cat([seen if FAULT else seen[1024:], torch.ones(1024, 64)])  # <- at"""),
    Script("cat-within-step", ["growing-cat"], """
        for _ in range(8):
            states, state = [] if not FAULT else torch.zeros(0, 1024, 16), X.repeat(4, 1)
            for t in range(100):
                state = state * 0.9
                states = torch.cat([states, state[None]]) if FAULT else [*states, state]  # <- at
            update(model(states[-1]).square().mean())""", window="2:1"),
    Script("unfused-adam", ["slow-optimizer"], """
        model = nn.Sequential(*(nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)) for _ in range(30)))
        optimizer = torch.optim.Adam(model.parameters(), fused=not FAULT)  # <- at
        for _ in range(10):
            update((model(x) - x).square().mean())""", window="2:1"),
    Script("dense-embedding", ["slow-optimizer"], """
        table = nn.Embedding(100_000, 32, sparse=not FAULT)  # <- at
        optimizer = torch.optim.Adagrad(table.parameters())  # <- related
        for _ in range(10):
            update(table(torch.randint(100_000, (64,))).square().square().mean())"""),
    Script("float64", ["float64"], LARGE_BATCH, """
        if FAULT:
            model, x = model.to(torch.float64), x.double()  # <- at
        for _ in range(10):
            update(model(x).to(torch.float64).square().mean())"""),
    Script("attention-by-hand", ["unfused-attention"], """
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
    Script("slowing-report", ["step-drift"], """
        def report(step):
            time.sleep(0.0002 * step if FAULT else 0.002)  # <- at
        for step in range(80):
            update(model(x).square().mean())
            report(step)  # <- related"""),
    Script("changing-shapes", ["recompiles"], """
        def scaled(x, factor):
            return model(x) * (2 if factor > 100 else 1)
        torch._dynamo.reset()
        compiled = torch.compile(scaled, backend="eager", dynamic=False)  # <- at
        for step in range(7):
            update(compiled(X[: 32 + step * FAULT], 1).square().mean())  # <- related"""),
    Script("slow-data-and-tiny-batch", ["data-loading", "tiny-batch"], NO_UPDATES, """
        def collate(rows):
            time.sleep(0.012)
            return torch.stack(rows)
        for x in DataLoader(X[:40], batch_size=1, collate_fn=collate):  # <- at
            update(model(x).sum())"""),
    Script("save-every-fifth-step", ["checkpoint-stall"], """
        for step in range(1, 21):
            update(model(x).square().mean())
            if step % 5 == 0:
                torch.save(torch.ones(1 << 23), "last.pt")  # <- at"""),
    Script("automatic-collections", ["gc-stall"], """
        import gc
        gc.set_threshold(20_000, 1, 1)  # <- at
        for step in range(8):
            kept = [[[]] for _ in range(60_000)]
            update(model(x).square().mean())"""),
    Script("threads-from-a-config", ["thread-oversubscription"], """
        config = {"threads": 64}  # <- related
        torch.set_num_threads(config["threads"])  # <- at
        model = nn.Sequential(nn.Linear(16, 1024), nn.GELU(), nn.Linear(1024, 1024))
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for _ in range(25):
            update(model(X).square().mean())"""),
    Script("untied-embedding", ["tiny-batch", "slow-optimizer"], """
        table, head = nn.Embedding(50_000, 32), nn.Linear(32, 50_000, bias=False)
        model = nn.Sequential(table, head)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(10):
            update(model(torch.randint(50_000, (2,))).mean())  # <- at"""),
    Script("tied-embedding", ["tiny-batch"], """
        table, head = nn.Embedding(50_000, 32), nn.Linear(32, 50_000, bias=False)
        head.weight = table.weight
        model = nn.Sequential(table, head)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(10):
            update(model(torch.randint(50_000, (2,))).mean())  # <- at"""),
    Script("tiny-model", [], NO_UPDATES, "for _ in range(5):\n    for x, y in loader:\n        update(model(x).sum())"),
    Script("idle-workers", [], NO_UPDATES, """
        quick = DataLoader(TensorDataset(X.repeat(4, 1)), batch_size=32, num_workers=2, persistent_workers=True)
        for _ in range(3):
            for (x,) in quick:
                update(model(x).sum())"""),
    Script("slow-logging", [], NO_UPDATES, WIDE, "for i in range(12):\n    x = X[i : i + 32]\n    update(model(x).sum())\n    time.sleep(0.02)"),
    Script("whole-batch-operators", [], NO_UPDATES, """
        def spectrum(x):
            return torch.fft.rfft(x.repeat(32, 256)).abs()[:32, :16] / 256
        for x, y in loader:
            x = spectrum(x)
            update(model(x).sum())"""),
    Script("shape-check-before-slow-setup", [], NO_UPDATES, """
        import gc
        with torch.no_grad():
            model(x)
        for _ in range(3):
            gc.collect()
        for x, y in loader:
            update(model(x).sum())"""),
    Script("loop-over-time", [], NO_UPDATES, """
        cell = nn.Linear(16, 16)
        optimizer.add_param_group({"params": cell.parameters()})
        for x, y in loader:
            state = torch.zeros_like(x)
            for t in range(60):
                state = torch.tanh(cell(state) + x * t)
            update(model(state).sum())""", window="2:1"),
    Script("loop-over-heads", [], NO_UPDATES, """
        heads = nn.ModuleList(nn.Linear(16, 4) for _ in range(4))
        optimizer.add_param_group({"params": heads.parameters()})
        for x, y in loader:
            for _ in range(12):
                x = torch.cat([head(x).tanh() for head in heads], 1)
            update(model(x).sum())""", window="2:1"),
    Script("in-place-output", [], NO_UPDATES, """
        for x, y in loader:
            out = model(x.view(4, 8, 16))
            out /= 2
            update(out.sum())"""),
    Script("summed-losses", [], NO_UPDATES, "for _ in range(4):\n    update(sum(model(x).sum() for x, y in loader))", window="2:1"),
    Script("frozen-backbone", [], NO_UPDATES, WIDE, """
backbone = nn.Linear(16, 16).requires_grad_(False).eval()
for x, y in loader:
    update(model(backbone(x)).sum())"""),
    Script("one-shape-check", [], NO_UPDATES, "model(x)\nfor x, y in loader:\n    update(model(x).sum())"),
    Script("one-large-image", [], NO_UPDATES, """
        model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3))
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for x in DataLoader(torch.randn(8, 8, 192, 192), batch_size=1):
            update(model(x).sum())"""),
    Script("generation", [], NO_UPDATES, """
        with torch.no_grad():
            token = X[:1]
            for _ in range(50):
                token = model(token).expand(1, 16).softmax(1).sort().values"""),
    Script("sequence-first", [], NO_UPDATES, """
        model = nn.GRU(16, 8)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for i in range(10):
            update(model(X.view(4, 64, 16))[0].sum())"""),
    Script("queue-that-fills", [], """
        queue = torch.zeros(0, 64)
        for _ in range(200):
            out = model(x)
            update(out.square().mean() + (torch.ones(64, 64) @ queue.T).exp().sum() * 0)
            queue = torch.cat([queue, torch.zeros(128, 64)])
            queue = queue[-4096:]"""),
    Script("unfreezing-layers", [], """
        model = nn.Sequential(nn.Linear(16, 512), *(nn.Linear(512, 512) for _ in range(7))).requires_grad_(False)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for step in range(80):
            model[-1 - step // 10].requires_grad_(True)
            update(model(X).square().mean())"""),
]  # fmt: skip
