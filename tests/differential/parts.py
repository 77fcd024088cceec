"""The parts of a generated training script. Each script takes one of every kind.

This file is never imported. generate.py copies the functions that a script uses into it.
"""

# ruff: noqa: F821

# Each model takes and gives four features.


def model_plain():
    return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 4))


def model_with_hooks():
    made = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), nn.Tanh())
    made.register_forward_hook(lambda module, args, output: output * 2)
    made[1].register_full_backward_hook(lambda *_: calls.update(["backward hook"]))
    return made


def model_recomputed():
    class Recomputed(nn.Sequential):
        def forward(self, x):
            return torch.utils.checkpoint.checkpoint(self[1], self[0](x), use_reentrant=False)

    return Recomputed(nn.Linear(4, 4), nn.Linear(4, 4))


def model_that_counts_its_methods():
    class Counting(nn.Linear):
        def __getattribute__(self, name):
            calls["model." + name] += 1
            return super().__getattribute__(name)

        def __eq__(self, other):
            calls["model =="] += 1
            return self is other

        def __hash__(self):
            calls["model hash"] += 1
            return 1

    return Counting(4, 4)


def model_with_odd_weights():
    class Weight(nn.Parameter):
        def numel(self):
            calls["numel"] += 1
            return super().numel()

    made = nn.Linear(4, 4)
    made.weight = Weight(made.weight.detach())
    return made


def model_scripted():
    return torch.jit.script(nn.Sequential(nn.Linear(4, 4), nn.ReLU()))


def model_of_many_modules():
    return nn.Sequential(*[nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4)) for _ in range(40)])


# Each optimizer comes with the function that takes a step, given a closure that returns the loss.


def update_sgd(weights):
    made = torch.optim.SGD(weights, 0.01, momentum=0.9)
    return made, lambda closure: (closure(), made.step())


def update_with_schedule(weights):
    made = torch.optim.AdamW(weights, 0.01)
    schedule = torch.optim.lr_scheduler.StepLR(made, 2)
    made.register_step_post_hook(lambda *_: calls.update(["step hook"]))
    return made, lambda closure: (closure(), made.step(), schedule.step())


def update_by_closure(weights):
    made = torch.optim.LBFGS(weights, 0.01, max_iter=2)
    return made, made.step


def update_own_class(weights):
    class Own(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                if weight.grad is not None:
                    weight.add_(weight.grad.sign(), alpha=-0.01)

    made = Own(weights, {})
    return made, lambda closure: (closure(), made.step())


def update_that_counts_its_methods(weights):
    class Counting(torch.optim.SGD):
        def __getattribute__(self, name):
            calls["optimizer." + name] += 1
            return super().__getattribute__(name)

        def __hash__(self):
            calls["optimizer hash"] += 1
            return 1

        def step(self):
            super().step()

    made = Counting(weights, 0.01)
    return made, lambda closure: (closure(), made.step())


# Each kind of data gives `count` batches.


def data_by_hand(count):
    return (torch.randn(6, 4) for _ in range(count))


def data_from_a_loader(count):
    return DataLoader(torch.randn(count * 6, 4), batch_size=6, shuffle=True)


def data_from_workers(count):
    loader = DataLoader(torch.randn(18, 4), batch_size=6, num_workers=1)
    return itertools.islice((batch for _ in range(count) for batch in loader), count)


def data_that_counts_its_methods(count):
    class Counting(DataLoader):
        def __getattribute__(self, name):
            calls["loader." + name] += 1
            return super().__getattribute__(name)

    class Stream(torch.utils.data.IterableDataset):
        def __getattribute__(self, name):
            calls["dataset." + name] += 1
            return super().__getattribute__(name)

        def __iter__(self):
            return (torch.randn(4) for _ in range(count * 6))

    return Counting(Stream(), batch_size=6)


# Each way of compiling replaces some of the script's globals.


def compile_nothing():
    pass


def compile_model():
    global forward
    forward = torch.compile(model, backend="aot_eager")


def compile_update():
    optimizer.step = torch.compile(optimizer.step, backend="eager")


def compile_whole_step():
    global train
    train = torch.compile(train, backend="eager")


def compile_backward():
    global backward

    def backward(loss):
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            loss.backward()


# Each context is around the whole loop.


def context_none():
    return contextlib.nullcontext()


def context_dispatch_mode():
    class Counting(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls[str(function)] += 1
            return function(*args, **(kwargs or {}))

    return Counting()


def context_function_mode():
    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls[getattr(function, "__name__", "")] += 1
            return function(*args, **(kwargs or {}))

    return Counting()


def context_autocast():
    return torch.autocast("cpu", cache_enabled=False)


def context_anomaly_mode():
    return torch.autograd.set_detect_anomaly(True)


@contextlib.contextmanager
def context_busy_thread():
    def make_loaders():
        while not done.wait(1e-4):
            DataLoader([0])

    done = threading.Event()
    thread = threading.Thread(target=make_loaders)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    thread.start()
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        yield
    finally:
        done.set()
        thread.join()


# Each ending comes after the last step, which may be in a window.


def end_normally():
    pass


def end_with_a_status():
    sys.exit(7)


def end_with_an_exception():
    spare(torch.ones(5))


def end_at_once():
    os._exit(5)


def end_by_a_signal():
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(20)


def end_by_an_interrupt():
    raise KeyboardInterrupt


def end_by_exec():
    os.execvp("echo", ["echo", "another program"])
