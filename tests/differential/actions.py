"""Awkward but legal things that a training script can do at some point of a step.

This file is never imported. generate.py copies the functions that a script uses into it, after PRELUDE and the
job's parts (parts.py). Each prints what it sees, and that must not depend on time, addresses or pids.

A function may run anywhere in a step, unless `@only` names its places.
"""

# ruff: noqa: F821

# Processes


@only("start", "forward", "end")
def fork_and_exit():
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        signal.alarm(20)
        sys.exit(3)
    show(os.waitpid(pid, 0)[1])


@only("start", "end")
def profile_in_forked_child():
    def child():
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), 2)  # Kineto's lines hold the time.
        with torch.profiler.profile() as profile:
            torch.ones(2) + 1
        show(sorted(row.key for row in profile.key_averages()))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    show(process.exitcode)


def map_in_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        show(pool.map(abs, [-1, -2]))


def run_a_program():
    show(
        subprocess.run(
            ["sh", "-c", "grep SigBlk /proc/self/status; ls /proc/self/fd"], capture_output=True
        ).stdout
    )


def fail_to_exec():
    try:
        os.execvp("no such program", ["no such program"])
    except OSError as error:
        show(error.errno)


# Signals


def hold_a_signal_off():
    if any(each.daemon for each in threading.enumerate()):  # Such as tqdm's, which would take the signal.
        return
    time.sleep(0.03)  # So would one that has been joined, and has not yet gone.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(0.01)
    show(signal.sigwait([signal.SIGTERM]))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


@only("start", "end")
def time_out_again_and_again():
    """The timer fires at any point of a loop that is mostly hotstep's hooks."""

    class Handler:
        def __call__(self, label, number, frame):
            raise TimeoutError(
                label, "hotstep" in frame.f_code.co_filename.split("site-packages")[-1].split("/")[:2]
            )

    previous = signal.signal(signal.SIGALRM, functools.partial(Handler(), "late"))
    gc.disable()  # A collection would swallow the exception, with or without hotstep.
    seen = set()
    for attempt in range(30):
        try:
            signal.setitimer(signal.ITIMER_REAL, 1e-4 + attempt * 2e-5)
            for _ in range(20000):
                DataLoader([0])
            seen.add("no exception")
        except TimeoutError as error:
            seen.add(error.args)
    gc.enable()
    signal.signal(signal.SIGALRM, previous)
    show(seen)


def look_at_signals():
    handlers = [signal.getsignal(each) for each in signal.Signals]
    show(signal.pthread_sigmask(signal.SIG_BLOCK, []), [getattr(each, "__name__", each) for each in handlers])


# Files and the environment


def open_a_file():
    with open("notes.txt", "a") as file:
        file.write("a line\n")
        show(file.fileno())


@only("start", "end")
def close_all_descriptors():
    os.closerange(3, 256)
    files = [open(f"result{n}.txt", "a") for n in range(4)]  # noqa: SIM115
    for _ in range(300):
        with torch.no_grad():
            spare(torch.ones(4))
    for file in files:
        file.write("my results\n")
        file.close()


def change_folder():
    os.makedirs("deeper", exist_ok=True)
    os.chdir("deeper")


def look_at_the_process():
    own = ("HOTSTEP_", "PYTHONPATH", "_")
    environment = subprocess.run(["env"], capture_output=True, text=True).stdout.splitlines()
    show(sorted(each.partition("=")[0] for each in environment if not each.startswith(own)))
    show(gc.isenabled(), gc.get_threshold(), sys.getrecursionlimit(), sys.gettrace(), sys.getprofile())
    show(len(warnings.filters), [type(each).__name__ for each in sys.meta_path], sys.exc_info())


def draw_random_numbers():
    show(random.random(), torch.rand(1).item(), numpy.random.rand())


@only("start", "end")
def save_and_load():
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, buffer := io.BytesIO())
    buffer.seek(0)
    saved = torch.load(buffer)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    torch.save(spare.weight.detach(), "weights.pt")


# Tensors


@only("start", "forward", "end")
def swap_tensors():
    other = copy.deepcopy(spare)
    with torch.no_grad():
        show(spare(torch.ones(4)), other(torch.ones(4)))
    for first, second in zip(spare.parameters(), other.parameters(), strict=True):
        torch.utils.swap_tensors(first, second)


@only("start", "end")
def convert_by_swapping():
    torch.__future__.set_swap_module_params_on_conversion(True)
    with torch.no_grad():
        spare(torch.ones(4))
    spare.double().float()
    torch.__future__.set_swap_module_params_on_conversion(False)


@only("start", "end", changes_steps=True)
def shrink_a_storage():
    layer = nn.Linear(600, 600)
    own = torch.optim.SGD(layer.parameters(), 0.1)
    (loss := layer(torch.ones(600)).sum()).backward()
    own.step()
    for tensor in layer.weight, layer.weight.grad, loss:
        tensor.untyped_storage().resize_(1)
    kept.append((layer, own, loss))


@only("start", "end")
def watch_objects_die():
    layer = nn.Linear(4, 4)
    own, batches = torch.optim.SGD(layer.parameters(), 0.1), DataLoader([1])
    with torch.no_grad():
        output = layer(x := torch.ones(4))
    iterator = iter(batches)
    show(sys.getrefcount(x), sys.getrefcount(output), weakref.getweakrefcount(layer.weight))
    references = [weakref.ref(each) for each in (layer, layer.weight, own, batches, iterator, x, output)]
    del layer, own, batches, iterator, x, output
    gc.collect()
    show([each() is None for each in references])


@only("start", "end")
def call_with_a_subclass():
    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            calls[getattr(function, "__name__", "")] += 1
            return super().__torch_function__(function, types, args, kwargs)

        @property
        def grad_fn(self):
            calls["own grad_fn"] += 1

    spare(torch.ones(2, 4).as_subclass(Logged))


@only("start", "end")
def call_with_odd_batches():
    class Slotted:
        __slots__ = ("fields",)

        def __getattr__(self, name):
            calls[name] += 1
            return self.fields[name]

    class Proxy:
        def __getattribute__(self, name):
            calls[name] += 1
            return object.__getattribute__(self, name)

    class Lazy(list):
        def __getitem__(self, index):
            calls["item"] += 1

        def __iter__(self):
            raise AssertionError

    class Echo(nn.Linear):
        def forward(self, batch):
            return batch, super().forward(torch.ones(1))

    (slotted := Slotted()).fields = {"x": torch.ones(2)}
    (cycle := []).append(cycle)
    for batch in slotted, Proxy(), Lazy([torch.ones(1)]), cycle, (each for each in [1]), {"x": None}:
        Echo(1, 1)(batch)


@only("start", "end")
def use_odd_tensors():
    with torch.no_grad():
        show(nn.EmbeddingBag(4, 2)(torch.tensor([[1]])).shape, spare(torch.empty(0, 4)).shape)
        show(nn.Linear(4, 2, device="meta")(torch.ones(4, device="meta")))
        show(nn.LazyLinear(2)(torch.ones(3)).shape)
    with torch.inference_mode():
        show(spare(torch.ones(4)))


@only("start", "end", changes_steps=True)
def transform_functions():
    def total(weights, x):
        return torch.func.functional_call(spare, weights, (x,)).square().sum()

    weights = {name: each.detach() for name, each in spare.named_parameters()}
    show(torch.func.vmap(torch.func.grad(total), (None, 0))(weights, torch.ones(2, 4))["bias"])
    show(torch.autograd.functional.hessian(lambda x: spare(x).square().sum(), torch.ones(4)).sum())


@only("start", "end")
def return_changed_views():
    class Halves(nn.Linear):
        def forward(self, x):
            whole = super().forward(x)
            halves = whole.chunk(2)
            whole.relu_()
            return halves

    Halves(4, 4)(torch.ones(4))


def register_a_hook():
    with spare.register_forward_hook(lambda *_: None) as handle:
        show(handle.id)


@only("start", "end")
def keep_locals():
    settings = locals()
    with torch.no_grad():
        output = spare(torch.ones(4))
    kept.append(output)
    show(sorted(settings))


# Looking at torch and at the stack


def inspect_hooked_functions():
    for function in (
        DataLoader.__init__, DataLoader.__iter__, nn.Module.__init__, nn.Module._call_impl, signal.signal,
        torch.optim.Optimizer.zero_grad, type(optimizer).step, torch.amp.GradScaler.step, torch.serialization._save,
    ):  # fmt: skip
        show(inspect.isfunction(function), inspect.getfullargspec(function).args, function.__code__.co_name)
        show(function.__class__, function.__module__, (function.__doc__ or "")[:20], sorted(vars(function)))
        show(len(inspect.getsource(function)), copy.deepcopy(function) is function)
    for function in torch.set_num_threads, os.execv:
        show(inspect.isbuiltin(function), repr(function), function.__doc__[:20])
    for function in DataLoader.__iter__, torch.set_num_threads, torch.save:
        show(pickle.loads(pickle.dumps(function)) is function)


def mock_hooked_functions():
    with mock.patch.object(DataLoader, "__init__", autospec=True, return_value=None) as fake:
        DataLoader([1], batch_size=3)
    show(fake.call_args.kwargs, len(DataLoader([1, 2])))
    with mock.patch.object(torch.optim.Optimizer, "zero_grad", autospec=True) as fake:
        torch.optim.Optimizer.zero_grad(optimizer, set_to_none=False)
    show(fake.call_args.kwargs)


@only("start", "end")
def recurse_to_the_limit():
    class Deep(nn.Linear):
        def forward(self, x, depth):
            calls["deepest"] = depth
            return self(x, depth + 1)

    def descend(depth):
        calls["deepest call"] = depth
        spare(torch.ones(4))
        descend(depth + 1)

    for function in functools.partial(Deep(1, 1), None), descend:
        with contextlib.suppress(RecursionError), torch.no_grad():
            function(0)


@only("start", "end")
def step_with_pdb():
    def body():
        pdb.Pdb(stdin=io.StringIO("s\n" * 40 + "c\n"), stdout=out, readrc=False, nosigint=True).set_trace()
        spare(torch.ones(4))
        next(iter(DataLoader([1])))

    out = io.StringIO()
    body()
    show(re.findall(r"> \S*?(\w+\.py\(\d+\))", out.getvalue()))


@only("start", "end")
def trace_every_call():
    def tracer(frame, event, argument):
        if event == "call":
            names.append(frame.f_code.co_name)

    gc.collect()  # Its callbacks would be traced.
    for install in sys.settrace, sys.setprofile:
        names = []
        install(tracer)
        nn.Linear(1, 1)(next(iter(DataLoader([[1.0]], collate_fn=torch.tensor))))
        install(None)
        show(names)


def read_a_traceback():
    try:
        spare(torch.ones(5))
    except RuntimeError:
        show(traceback.format_exc())
    show([each.name for each in traceback.extract_stack()][-6:])


def warn_from_a_module():
    class Old(nn.Linear):
        def forward(self, level):
            warnings.warn(f"old {level}", stacklevel=level)

    for level in range(1, 6):
        Old(1, 1)(level)


def import_a_module_that_warns():
    name = f"helper{calls['imports']}"
    calls["imports"] += 1
    pathlib.Path(sys.path[0], name + ".py").write_text(
        "import warnings; warnings.warn('moved', stacklevel=2); 1 / 0"
    )
    importlib.invalidate_caches()
    try:
        __import__(name)
    except ZeroDivisionError:
        show(traceback.format_exc())


# Compilers


@only("start", "end")
def compile_a_forward_that_makes_modules():
    class Maker(nn.Linear):
        def forward(self, x):
            return nn.MSELoss()(nn.ReLU()(super().forward(x)), x)

    with torch.no_grad():
        show(torch.compile(Maker(4, 4), backend="eager", fullgraph=True)(torch.ones(2, 4)))


@only("start", "end")
def export_a_module():
    class Maker(nn.Linear):
        def forward(self, x):
            return nn.Tanh()(super().forward(x))

    for strict in True, False:
        show(torch.export.export(Maker(4, 4), (torch.ones(2, 4),), strict=strict).graph_module.code)


@only("start", "end")
def compile_around_hooked_calls():
    @torch.compile(backend="eager")
    def awkward(x):
        torch.set_num_threads(1)
        for batch in DataLoader([torch.ones(4)]):
            x = x + batch
        with torch.profiler.record_function("inner"), torch.no_grad():
            x = spare(x)
        torch.save(x, io.BytesIO())
        return x * 2

    show(awkward(torch.ones(4)))


@only("start", "end")
def script_and_trace():
    with torch.no_grad():
        for converted in (
            torch.jit.script(spare),
            torch.jit.trace(spare, torch.ones(4)),
            torch.fx.symbolic_trace(spare),
        ):
            show(converted(torch.ones(4)), converted.code)


# Profilers and threads


@only("start", "end")
def profile_a_call():
    with quiet_stderr() as lines, torch.profiler.profile(with_stack=True) as profile, torch.no_grad():
        spare(torch.ones(4))
    show([(row.key, row.count) for row in profile.key_averages() if "::" in row.key], len(lines))
    profile.export_chrome_trace("trace.json")
    show("hotstep/_recorder" in pathlib.Path("trace.json").read_text())
    os.unlink("trace.json")
    del profile
    gc.collect()  # Its results keep weak references to tensors.


def stop_any_profiler():
    """As Lightning's profiler does when it starts."""
    if torch.autograd._profiler_enabled():
        show(torch.autograd._disable_profiler())


def leave_a_range_open():
    kept.append(torch.profiler.record_function("long").__enter__())
    atexit.register(kept[-1].__exit__, None, None, None)


def work_on_another_thread():
    def work():
        with torch.no_grad():
            show(spare(next(iter(DataLoader([torch.ones(4)])))))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    show(sorted(each.name for each in threading.enumerate() if each is threading.main_thread()))


@only("start", "end")
def run_a_coroutine():
    async def infer():
        await asyncio.sleep(0)
        with torch.no_grad():
            return spare(torch.ones(4))

    show(asyncio.run(infer()))
