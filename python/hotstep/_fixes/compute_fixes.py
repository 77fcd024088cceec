"""Patches for the model, the optimizer and torch's settings."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from .._source.ast_utils import dotted, function_at
from .candidates import Choice, Line, Remedy
from .edits import Edit
from .source_file import Unpatchable, argument, callee

_NEEDS_AUTOGRAD = re.compile(r"\b(backward|grad|enable_grad|set_grad_enabled|requires_grad_)\(")
_FUSABLE = "^(Adam|AdamW|SGD|Adagrad)$"


def _within(line: Line, context: str) -> list[Edit]:
    torch, imports = line.script.module("torch", line.statement)
    return imports + line.script.wrap(line.statement, f"with {torch}.{context.format(torch=torch)}:")


def no_grad_call(remedy: Remedy) -> Iterator[Choice]:
    edits = [edit for line in (remedy.line, *remedy.lines[1:]) for edit in _within(line, "no_grad()")]
    yield Choice("with torch.no_grad()", edits)


def no_grad_function(remedy: Remedy) -> Iterator[Choice]:
    script = remedy.line.script
    function = function_at(script.tree, remedy.line.number)
    if not isinstance(function, ast.FunctionDef) or _NEEDS_AUTOGRAD.search(script.source(function)):
        yield from no_grad_call(remedy)
        return
    torch, imports = script.module("torch", function)
    yield Choice(
        f"@torch.no_grad() on {function.name}()",
        imports + script.insert_before(function, f"@{torch}.no_grad()"),
    )


def _kernel_choices(line: Line) -> Iterator[Choice]:
    call = line.call("the optimizer being made", _FUSABLE, "^[A-Z]", "opt")
    for name, other in (("fused", "foreach"), ("foreach", "fused")):
        present = argument(call, name)
        is_plain = callee(call)[0].islower() or re.search(_FUSABLE, callee(call))
        if (is_plain or name == "foreach") and not (present and line.script.source(present) == "True"):
            undone = line.script.set_argument(call, other, "False") if argument(call, other) else []
            yield Choice(f"{name}=True", line.script.set_argument(call, name, "True") + undone)


def optimizer_kernel(remedy: Remedy) -> Iterator[Choice]:
    if not remedy.by_trainer:
        yield from _kernel_choices(remedy.line)
        return
    call = remedy.line.call("the trainer's arguments", "Arguments$|Config$", "^dict$")
    is_adamw = not (present := argument(call, "optim")) or "adamw_torch" in remedy.line.script.source(present)
    edits = remedy.line.script.set_argument(call, "optim", '"adamw_torch_fused"')
    yield Choice('optim="adamw_torch_fused"', edits, "rounds" if is_adamw else "alters")


def sparse_gradients(remedy: Remedy) -> Iterator[Choice]:
    """Adam takes no sparse gradients, but its fused kernel gets through dense ones faster."""
    table, optimizers = remedy.line, remedy.lines[1:]
    if not any(each.calls("^AdamW?$") for each in optimizers) and (
        calls := table.calls("Embedding|^from_pretrained$")
    ):
        edits = [edit for call in calls for edit in table.script.set_argument(call, "sparse", "True")]
        yield Choice("sparse=True", edits)
    for optimizer in optimizers:
        yield from _kernel_choices(optimizer)


def no_anomaly_mode(remedy: Remedy) -> Iterator[Choice]:
    line, script = remedy.line, remedy.line.script
    for call in line.calls():
        if flag := argument(call, "detect_anomaly"):
            edits = script.replace(flag, "False")
        elif callee(call) == "set_detect_anomaly":
            edits = script.set_argument(call, "mode", "False", 0)
        elif callee(call) == "detect_anomaly":
            torch, edits = script.module("torch", line.statement)
            edits += script.replace(call, f"{torch}.autograd.set_detect_anomaly(False)")
        else:
            continue
        yield Choice("anomaly detection off", edits, "keeps")
        return
    raise Unpatchable("its line does not show anomaly detection being turned on")


def no_blocking(remedy: Remedy) -> Iterator[Choice]:
    yield Choice("CUDA_LAUNCH_BLOCKING unset", remedy.line.script.remove(remedy.line.statement), "keeps")


def no_collection(remedy: Remedy) -> Iterator[Choice]:
    edits: list[Edit] = []
    for line in remedy.lines:
        calls = line.calls("^(collect|empty_cache)$") or line.calls()[:1]
        statements = (line.script.statement_of(call) for call in calls)
        for statement, call in zip(statements, calls, strict=True):
            if isinstance(statement, ast.Expr) and statement.value is call and not call.keywords:
                edits += line.script.remove(statement)
    if not edits:
        raise Unpatchable("the call is not a statement by itself")
    yield Choice("without the call", edits, "keeps")


def frozen_heap(remedy: Remedy) -> Iterator[Choice]:
    freeze = remedy.before_loop("gc", "freeze()")
    yield Choice("gc.freeze()", freeze, "keeps")
    threshold = "set_threshold(100_000)"
    yield Choice(f"gc.freeze(), gc.{threshold}", freeze + remedy.before_loop("gc", threshold), "keeps")


def fewer_threads(remedy: Remedy) -> Iterator[Choice]:
    for count in dict.fromkeys((remedy.wanted, max(1, remedy.wanted // 2))):
        if calls := remedy.lines and remedy.line.calls("^set_num_threads$"):
            edits = remedy.line.script.set_argument(calls[0], "n", str(count), 0)
        else:
            edits = remedy.before_loop("torch", f"set_num_threads({count})")
        yield Choice(f"torch.set_num_threads({count})", edits)


def _switch(remedy: Remedy, name: str, value: str) -> Choice:
    """Sets one of torch.backends: where the script does, or else before its loop."""
    setting = f"backends.{name} = {value}"
    for line in remedy.lines:
        if present := line.assigned(re.escape(name) + "$"):
            return Choice(f"torch.{setting}", line.script.replace(present, value))
    return Choice(f"torch.{setting}", remedy.before_loop("torch", setting))


def cudnn_on(remedy: Remedy) -> Iterator[Choice]:
    yield _switch(remedy, "cudnn.enabled", "True")


def cudnn_tuning(remedy: Remedy) -> Iterator[Choice]:
    yield _switch(remedy, "cudnn.benchmark", str(bool(remedy.wanted)))


def _model_name(line: Line) -> str:
    statement = line.statement
    if not (isinstance(statement, ast.Assign) and (name := dotted(statement.targets[0]))):
        raise Unpatchable("the model is not given a name where it is made")
    return name


def channels_last(remedy: Remedy) -> Iterator[Choice]:
    """Convolutions take their layout from the weights, so the inputs can stay as they are."""
    line = remedy.line
    torch, edits = line.script.module("torch", line.statement)
    move = f"{_model_name(line)}.to(memory_format={torch}.channels_last)"
    yield Choice("channels_last", edits + line.script.insert_after(line.statement, move))


def tensor_cores(remedy: Remedy) -> Iterator[Choice]:
    """`wanted` says whether the GPU has TF32 and bfloat16. float16 would take a loss scaler."""
    if not remedy.wanted:
        raise Unpatchable("this GPU needs float16, and so a GradScaler")
    yield Choice("TF32", remedy.before_loop("torch", 'set_float32_matmul_precision("high")'))
    yield Choice("autocast to bfloat16", _within(remedy.loop[0], 'autocast("cuda", {torch}.bfloat16)'))


def compiled_model(remedy: Remedy) -> Iterator[Choice]:
    """In place, so that the names in its checkpoints stay."""
    line = remedy.line
    for words in ("", 'mode="reduce-overhead"'):
        call = f"{_model_name(line)}.compile({words})"
        yield Choice(call, line.script.insert_after(line.statement, call), "reshuffles")


def cuda_graphs(remedy: Remedy) -> Iterator[Choice]:
    call = remedy.line.call("a call of torch.compile()", "^compile$")
    edits = remedy.line.script.set_argument(call, "mode", '"reduce-overhead"')
    yield Choice('mode="reduce-overhead"', edits, "reshuffles")


def cleared_gradients(remedy: Remedy) -> Iterator[Choice]:
    line = remedy.line
    call = line.call("the optimizer's step", "^step$")
    owner = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    optimizer = call.args[0] if call.args and "scal" in line.script.source(owner).lower() else owner
    statement, text = line.script.statement_of(call), f"{line.script.source(optimizer)}.zero_grad()"
    if not isinstance(statement, ast.Expr | ast.Assign):
        raise Unpatchable("the optimizer's step is not a statement by itself")
    yield Choice(text, line.script.insert_after(statement, text), "alters")
