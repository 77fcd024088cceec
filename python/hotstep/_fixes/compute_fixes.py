"""Fix functions for the model, the optimizer, garbage collection and torch's settings. See `candidates`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .._source.ast_utils import dotted, function_at
from .autocast import wrap_in_autocast
from .candidates import TRAINER_ARGUMENTS, Candidate, FixRequest, SourceLine
from .edits import Change, Edit
from .settings import title_of
from .source_file import Unpatchable, callee_name, find_argument
from .tracing.origins import Variable

_NEEDS_AUTOGRAD = re.compile(r"\b(backward|grad|enable_grad|set_grad_enabled|requires_grad_)\(")
_FUSABLE_OPTIMIZERS = "^(Adam|AdamW|SGD|Adagrad)$"


def _wrap_in_no_grad(line: SourceLine) -> list[Edit]:
    torch, imports = line.file.ensure_import("torch", line.statement)
    return imports + line.file.wrap(line.statement, f"with {torch}.no_grad():")


def no_grad_call(request: FixRequest) -> Iterator[Candidate]:
    """Put each of the lines under `torch.no_grad()`."""
    edits = [edit for line in request.require_lines() for edit in _wrap_in_no_grad(line)]
    yield Candidate("with torch.no_grad()", edits)


def no_grad_function(request: FixRequest) -> Iterator[Candidate]:
    """Decorate the line's function with `torch.no_grad()`, unless some part of it needs autograd."""
    file = request.line.file
    function = function_at(file.tree, request.line.number)
    if not isinstance(function, ast.FunctionDef) or _NEEDS_AUTOGRAD.search(file.source(function)):
        yield from no_grad_call(request)
        return
    torch, imports = file.ensure_import("torch", function)
    yield Candidate(
        f"@torch.no_grad() on {function.name}()",
        imports + file.insert_before(function, f"@{torch}.no_grad()"),
    )


def _optimizer_candidates(request: FixRequest, line: SourceLine) -> Iterator[Candidate]:
    """Try `fused=True` and `foreach=True` on the optimizer that `line` makes. They exclude each other."""
    call = line.require_call(
        "the optimizer being made", _FUSABLE_OPTIMIZERS, "^[A-Z]", "opt", "^instantiate$"
    )
    # A lower-case name is a factory function, which may build an optimizer that has a fused kernel.
    may_fuse = callee_name(call)[0].islower() or re.search(_FUSABLE_OPTIMIZERS, callee_name(call))
    for option, other in (("fused", "foreach"), ("foreach", "fused")):
        argument, excluded = request.argument(line, call, option), request.argument(line, call, other)
        if argument.setting.is_on or (option == "fused" and not may_fuse):
            continue
        changes = argument.change(True)
        if excluded.is_passed:
            changes += excluded.change(False)
        yield Candidate(title_of(changes, f"{option}=True"), changes)


def optimizer_kernel(request: FixRequest) -> Iterator[Candidate]:
    """Switch the optimizer to an implementation that updates many parameters in one kernel."""
    if not request.by_trainer:
        yield from _optimizer_candidates(request, request.line)
        return
    call = request.line.require_call("the trainer's arguments", *TRAINER_ARGUMENTS)
    argument = request.argument(request.line, call, "optim")
    is_adamw = all("adamw_torch" in (each.value or "adamw_torch") for each in argument.setting.origins)
    changes = argument.change("adamw_torch_fused")
    yield Candidate(
        title_of(changes, 'optim="adamw_torch_fused"'), changes, "varies" if is_adamw else "alters"
    )


def sparse_gradients(request: FixRequest) -> Iterator[Candidate]:
    """Make the embedding on the first line sparse, or speed up the optimizers on the other lines.

    Adam and AdamW do not accept sparse gradients, so with them only the faster kernels are tried.
    """
    embedding = request.line
    optimizers = request.lines[1:]
    if not any(optimizer.calls("^AdamW?$") for optimizer in optimizers):
        calls = embedding.calls("Embedding|^from_pretrained$")
        if calls:
            changes = [
                each for call in calls for each in request.argument(embedding, call, "sparse").change(True)
            ]
            yield Candidate(title_of(changes, "sparse=True"), changes)
    for optimizer in optimizers:
        yield from _optimizer_candidates(request, optimizer)


def _anomaly_mode_off(request: FixRequest, call: ast.Call) -> list[Change] | None:
    """The changes that turn detection off, or None if `call` is not what turns it on."""
    line, name = request.line, callee_name(call)
    if name == "detect_anomaly":
        torch, imports = line.file.ensure_import("torch", line.statement)
        edits = imports + line.file.replace(call, f"{torch}.autograd.set_detect_anomaly(False)")
        return request.through_condition(line, should_run=False) or [*edits]
    if name == "set_detect_anomaly" and (mode := find_argument(call, "mode", 0)):
        return request.switch(line, mode, False)
    argument = request.argument(line, call, "detect_anomaly", current=True)
    return argument.change(False) if argument.is_passed else None


def no_anomaly_mode(request: FixRequest) -> Iterator[Candidate]:
    """Turn off anomaly detection, whether a trainer's argument or one of torch's calls turned it on."""
    for call in request.line.calls():
        if (changes := _anomaly_mode_off(request, call)) is not None:
            yield Candidate(title_of(changes, "anomaly detection off"), changes, "keeps")
            return
    raise Unpatchable("its line does not show anomaly detection being turned on")


def no_blocking(request: FixRequest) -> Iterator[Candidate]:
    """Keep the script from setting CUDA_LAUNCH_BLOCKING; or set it to 0, if the job inherits it."""
    name = "CUDA_LAUNCH_BLOCKING"
    if not request.lines and name in request.tracer.project.environment:
        changes = Variable(name).change(0)
    else:
        line = request.line
        changes = request.through_condition(line, should_run=False) or [*line.file.remove(line.statement)]
    yield Candidate(title_of(changes, f"{name} unset"), changes, "keeps")


def no_collection(request: FixRequest) -> Iterator[Candidate]:
    """Remove calls of `gc.collect()` and `empty_cache()`, or else the line's first call."""
    edits: list[Edit] = []
    for line in request.lines:
        calls = line.calls("^(collect|empty_cache)$") or line.calls()[:1]
        for call in calls:
            statement = line.file.statement_of(call)
            if isinstance(statement, ast.Expr) and statement.value is call and not call.keywords:
                edits += line.file.remove(statement)
    if not edits:
        raise Unpatchable("the call is not a statement by itself")
    yield Candidate("without the call", edits, "keeps")


def frozen_heap(request: FixRequest) -> Iterator[Candidate]:
    """Exempt the objects made before the loop from garbage collection; then also collect less often."""
    freeze = request.insert_before_loop("gc", "freeze()")
    yield Candidate("gc.freeze()", freeze, "keeps")
    threshold = "set_threshold(100_000)"
    yield Candidate(
        f"gc.freeze(), gc.{threshold}", freeze + request.insert_before_loop("gc", threshold), "keeps"
    )


def _set_threads(request: FixRequest, count: int) -> list[Change]:
    for line in request.lines[:1]:
        for call in line.calls("^set_num_threads$"):
            return request.argument(line, call, "n", 0).change(count)
    environment = request.tracer.project.environment
    inherited = [name for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS") if name in environment]
    if inherited and not request.lines:
        return [change for name in inherited for change in Variable(name).change(count)]
    return [*request.insert_before_loop("torch", f"set_num_threads({count})")]


def fewer_threads(request: FixRequest) -> Iterator[Candidate]:
    """Try the wanted number of threads, and half as many."""
    for count in dict.fromkeys((request.wanted, max(1, request.wanted // 2))):
        changes = _set_threads(request, count)
        yield Candidate(title_of(changes, f"torch.set_num_threads({count})"), changes)


def _set_backend_flag(request: FixRequest, name: str, value: bool) -> Candidate:
    """Set a flag of `torch.backends`: where the script already sets it, or else before the training loop."""
    setting = f"backends.{name} = {value}"
    for line in request.lines:
        if present := line.assigned_value(re.escape(name) + "$"):
            changes = request.switch(line, present, value)
            return Candidate(title_of(changes, f"torch.{setting}"), changes)
    return Candidate(f"torch.{setting}", request.insert_before_loop("torch", setting))


def cudnn_on(request: FixRequest) -> Iterator[Candidate]:
    """Enable cuDNN."""
    yield _set_backend_flag(request, "cudnn.enabled", True)


def cudnn_tuning(request: FixRequest) -> Iterator[Candidate]:
    """Turn `cudnn.benchmark` on if `wanted` is nonzero, and otherwise off."""
    yield _set_backend_flag(request, "cudnn.benchmark", bool(request.wanted))


def _model_name(line: SourceLine) -> str:
    statement = line.statement
    name = dotted(statement.targets[0]) if isinstance(statement, ast.Assign) else None
    if not name:
        raise Unpatchable("the model is not given a name where it is made")
    return name


def channels_last(request: FixRequest) -> Iterator[Candidate]:
    """Convert the model's weights. Convolutions follow their layout, so the inputs need no change."""
    line = request.line
    torch, edits = line.file.ensure_import("torch", line.statement)
    move = f"{_model_name(line)}.to(memory_format={torch}.channels_last)"
    yield Candidate("channels_last", edits + line.file.insert_after(line.statement, move))


def tensor_cores(request: FixRequest) -> Iterator[Candidate]:
    """Try TF32, and autocast to bfloat16. `wanted` is nonzero if the GPU supports both."""
    if not request.wanted:
        raise Unpatchable("this GPU needs float16, and so a GradScaler")
    yield Candidate("TF32", request.insert_before_loop("torch", 'set_float32_matmul_precision("high")'))
    yield Candidate("autocast to bfloat16", wrap_in_autocast(request.loop))


def compiled_model(request: FixRequest) -> Iterator[Candidate]:
    """Compile the model in place, which unlike `torch.compile()` keeps the keys of its checkpoints."""
    line = request.line
    for arguments in ("", 'mode="reduce-overhead"'):
        call = f"{_model_name(line)}.compile({arguments})"
        yield Candidate(call, line.file.insert_after(line.statement, call), "varies")


def cuda_graphs(request: FixRequest) -> Iterator[Candidate]:
    """Make an existing call of `torch.compile()` use CUDA graphs."""
    call = request.line.require_call("a call of torch.compile()", "^compile$")
    changes = request.argument(request.line, call, "mode").change("reduce-overhead")
    yield Candidate(title_of(changes, 'mode="reduce-overhead"'), changes, "varies")


def cleared_gradients(request: FixRequest) -> Iterator[Candidate]:
    """Add `zero_grad()` after `optimizer.step()` or `scaler.step(optimizer)`."""
    line = request.line
    call = line.require_call("the optimizer's step", "^step$")
    receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    is_grad_scaler = call.args and "scal" in line.file.source(receiver).lower()
    optimizer = call.args[0] if is_grad_scaler else receiver
    text = f"{line.file.source(optimizer)}.zero_grad()"
    statement = line.file.statement_of(call)
    if not isinstance(statement, ast.Expr | ast.Assign):
        raise Unpatchable("the optimizer's step is not a statement by itself")
    yield Candidate(text, line.file.insert_after(statement, text), "alters")
