"""Scripts for the rules on leaks."""

from .script import Script

SCRIPTS = [
    Script("summed-losses-kept", ["graph-retained"], """
        total = 0
        for _ in range(40):
            loss = model(x).square().mean()
            update(loss)
            total += loss if FAULT else loss.detach()  # <- at""", retainer="total"),
    Script("loss-meter", ["graph-retained"], """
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
        epoch(), epoch()""", retainer="meter.sum"),
    Script("late-loss-log", ["graph-retained"], """
        log = {"early": [], "late": []}
        for step in range(700):
            loss = model(x).square().mean()
            update(loss)
            log["early"].append(loss.item())
            if step > 600:
                log["late"].append(loss if FAULT else loss.item())  # <- at""", retainer="log['late']"),
    Script("loss-list", ["graph-retained"], """
        weight, losses = torch.ones(16, requires_grad=True), []
        optimizer = torch.optim.SGD([weight], lr=0)
        for _ in range(40):
            loss = (x * weight).sum()
            update(loss)
            losses.append(loss)  # <- at
            losses = losses if FAULT else losses[-3:]""", retainer="losses"),
    Script("weight-average", ["graph-retained"], """
        average = torch.zeros(16, 16)
        for _ in range(1000):
            update(model(x).square().mean())
            weight = model[0].weight if FAULT else model[0].weight.detach()
            average = 0.99 * average + 0.01 * weight  # <- at""", retainer="average"),
    Script("module-snapshots", ["memory-growth"], """
        import copy
        spare, snapshots = nn.Linear(256, 256), []
        for _ in range(60):
            update(model(x).square().mean())
            snapshots.append(copy.deepcopy(spare))  # <- at
            snapshots = snapshots if FAULT else []""", retainer="snapshots"),
    Script("unbounded-deque", ["memory-growth"], """
        import collections
        kept = collections.deque(maxlen=None if FAULT else 20)
        for _ in range(100):
            update(model(x).square().mean())
            kept.append(torch.ones(16, 1024)[0])  # <- at""", retainer="kept"),
    Script("hook-cache", ["memory-growth"], """
        def make_hook():
            cache = {}
            def hook(module, args, output):
                cache[len(cache) * FAULT] = output.detach().repeat(64, 1).numpy()  # <- at
            return hook
        model[0].register_forward_hook(make_hook())
        for _ in range(80):
            update(model(x).square().mean())""", retainer="cache"),
    Script("late-outputs", ["memory-growth"], """
        outputs = []
        for epoch in range(6):
            for _ in range(30):
                update(model(x).square().mean())
                if epoch >= 3 or not FAULT:
                    outputs += [{"features": torch.ones(8192)}]  # <- at
            outputs = outputs if FAULT else []""", retainer="outputs"),
    Script("leak-beside-a-free", ["memory-growth"], """
        seen, ballast = [], torch.ones(4_000_000)
        for step in range(100):
            update(model(x).square().mean())
            seen.append(torch.ones(16384))  # <- at
            seen, ballast = seen if FAULT else [], ballast if step < 60 else None""", retainer="seen"),
    Script("unbounded-lru-cache", ["memory-growth"], """
        import functools
        @functools.lru_cache(maxsize=None if FAULT else 8)  # <- at
        def features(step):
            return torch.ones(16384)
        for step in range(80):
            update(model(x).square().mean() * features(step)[0])""", retainer="features"),
    Script("score-lists", ["memory-growth"], """
        history = {"loss": [], "scores": []}
        for _ in range(120):
            update(loss := model(x).square().mean())
            history["loss"].append(loss.item())
            history["scores"].append(torch.rand(64, 1024 if FAULT else 1).tolist())  # <- at""", retainer="history['scores']"),
    Script("long-strings", ["memory-growth"], """
        replies = {}
        for step in range(100):
            update(model(x).square().mean())
            replies[step * FAULT] = str(step) * 300_000  # <- at""", retainer="replies"),
    Script("steady-leak", ["memory-growth"], """
        kept = []
        for _ in range(120):
            update(model(x).square().mean())
            kept.append(torch.ones(65536))  # <- at""", retainer="kept"),
    Script("buffer-still-filling", [], """
        replay = []
        for _ in range(150):
            update(model(x).square().mean())
            if len(replay) < 100_000:
                replay.append(torch.ones(131072))"""),
    Script("longer-inputs", [], """
        for step in range(100):
            x = torch.ones(1024 * (1 + step // 10), 16)
            x = x.to("cpu")
            update(model(x).square().mean())"""),
    Script("longer-graphs", [], """
        for step in range(40):
            state = x
            for t in range(20 * step):
                state = state * 0.5 + model[0].bias
            update(model(state).square().mean())""", window="2:1"),
]  # fmt: skip
