"""hotstep survives the loss of each of torch's private names, and uses none outside _torch/compat.py.

Run as a script, this file imports torch once, and records a small job in a forked child for each name.

torch itself needs most of these names, so they cannot be deleted. Instead the table's spelling is changed, which
looks the same to hotstep as a torch that has renamed them. That is sound because no other file spells them.
"""

import ast
import contextlib
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pytest

import hotstep
from hotstep._torch import compat

pytestmark = pytest.mark.unsanitized

NAMES = {key: name for key, name in vars(compat).items() if isinstance(name, compat.Name)}
STEPS = 12
NEVER_REPORTED = {"COMPILED_CHILD", "ACCUMULATE_GRAD", "COMPILED_AUTOGRAD_IS_ON", "TRACE_ONLY"}
NEVER_REPORTED |= {key for key, name in NAMES.items() if name.owner_path[:1] == ["lib"]}
NEVER_REPORTED |= {key for key, name in NAMES.items() if re.match("(a )?trials? ", name.loss)}
NO_WINDOWS = {key for key, name in NAMES.items() if "takes no windows" in name.loss}

TOOLKIT = {"DISPATCH_MODE", "HAS_STORAGE", "STORAGE_ADDRESS", "PRESERVE_VERSION"}
TRIAL = {key for key, name in NAMES.items() if "runs no trials" in name.loss}

# What the job must do for a name to be needed. The plain job needs all the others.
FEATURES = {
    "workers": {"ITERATOR_INIT", "ITERATOR_BASE_SEED", "ITERATOR_WORKERS", "LOADER_ITERATOR", "FETCHER_INIT", "FETCHER_FETCH"},
    "compile": {"OPTIMIZE_CONTEXT", "ENTER_EXIT_HOOKS", "BACKEND_CONTEXT", "SET_EVAL_FRAME", "COMPILED_CHILD"},
    "profiler": {"KINETO_RESULTS", "DEMANGLE", "EVENTS_USE_DEVICE", "EVENTS_USE_CUDA", "PREPARE_PROFILER", "START_TRACE"},
    "leak": {"NODE_SEQUENCE_NUMBER", "MODULE_BUFFERS"},
    "cuda build": {"COUNT_GPUS", "CUDA_EMPTY_CACHE"},
    "gpu gradients": {"FOREACH_NORM"},
    "ranks": {"QUEUE_CALLBACK", "CURRENT_GRAPH_TASK"},
    "old torch": {"IS_COMPILING"},
}  # fmt: skip


def feature_for(key):
    return next((feature for feature, keys in FEATURES.items() if key in keys), "plain")


def train(feature, record):
    """Returns the job's results, and the value of the context manager `record`, in which the job runs."""
    import torch

    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(STEPS * 4, 8))
    workers = int(feature == "workers")
    loader = torch.utils.data.DataLoader(data, batch_size=4, num_workers=workers, generator=torch.Generator())
    # An iterator that is older than the recording has to be asked for its loader's settings.
    batches = loader if workers else iter(loader)
    with record as profile:
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        forward = torch.compile(model, backend="eager", fullgraph=True) if feature == "compile" else model
        results, kept = [], []
        if feature == "gpu gradients":
            hotstep._engine.close_window()  # Nothing is queued on a GPU during a window.
        for (x,) in batches:
            optimizer.zero_grad()
            loss = forward(x).square().mean()
            loss.backward()
            optimizer.step()
            results.append(loss.item())
            if feature == "leak":
                kept.append(loss)
        if feature == "profiler":
            with torch.autograd.profiler.profile(use_kineto=True) as own:
                torch.ones(2).sum()
            results.append(sorted(row.key for row in hotstep.key_averages(own)))
        torch.save(model.state_dict(), "model.pt")
    return results, profile


@contextlib.contextmanager
def recording(feature):
    """hotstep.profile(), under a torch that pretends to be what the feature needs."""
    import torch

    from hotstep._torch import tensor_stats

    patch = pytest.MonkeyPatch()
    if feature == "cuda build":
        patch.setattr(torch.version, "cuda", "12.0")
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    elif feature == "gpu gradients":
        patch.setattr(tensor_stats, "is_on_gpu", lambda tensor: True)
    elif feature == "ranks":
        for function, answer in (("is_initialized", True), ("get_rank", 0), ("get_world_size", 2)):
            patch.setattr(torch.distributed, function, lambda answer=answer: answer)
    elif feature == "old torch":
        patch.delattr(torch.compiler, "is_compiling", raising=False)
    with hotstep.profile() as profile:
        if feature == "old torch":
            patch.undo()  # torch's own optimizers need the function.
        yield profile


def installed_hooks():
    """The engine keeps an installed hook in a tuple."""
    gc.collect()
    return sum(type(each) is tuple and hotstep._engine.Hook in map(type, each) for each in gc.get_objects())


def outcome(feature):
    results, profile = train(feature, recording(feature))
    steps = profile.ranks[0].steps
    return {
        "results": results,
        "steps": steps.count,
        "phases": [phase for phase, share in steps.phases.items() if share > 0],
        "operators": [row.name for row in profile.table()] if feature == "plain" else None,
        "warnings": profile.warnings,
        "hooks left": installed_hooks(),
    }


def toolkit_outcome():
    import torch

    model = torch.nn.Linear(4, 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with hotstep.GPUMemoryProfiler("cpu").profile_context("block"):
            total = torch.ones(4).sum().item()
        answer = hotstep.ModelProfiler(model).profile_model(
            (3, 4), iterations=2, warmup=1, use_torch_profiler=False
        )
    return {"results": [total, answer.get("error")], "warnings": [str(each.message) for each in caught]}


def trial_outcome():
    from hotstep._trial import setup

    os.mkdir("trial")
    os.environ["HOTSTEP_TRIAL"] = os.path.abspath("trial")
    with pytest.raises(compat.MissingNameError) as refusal:
        setup.after_torch()
    return {"refusal": str(refusal.value)}


def without(key):
    name = NAMES[key]
    name.attribute += "_renamed"
    if key in TOOLKIT:
        answer = toolkit_outcome()
    elif key in TRIAL:
        answer = trial_outcome()
    else:
        answer = outcome(feature_for(key))
    return answer | {"message": name.loss_message, "is expected": name.is_expected()}


def with_legacy_profiler_deleted():
    from torch.autograd import profiler_legacy

    del profiler_legacy._enable_profiler_legacy
    return outcome("plain")


def with_unhookable_import():
    """The script imports a library whose checkpoint method is no function."""
    os.mkdir("accelerate")
    Path("accelerate/__init__.py").touch()
    Path("accelerate/accelerator.py").write_text(
        "import functools\nclass Accelerator:\n    save_state = staticmethod(functools.partial(str, 'saved'))\n"
    )
    sys.path.insert(0, os.getcwd())
    with hotstep.profile() as profile:
        from accelerate.accelerator import Accelerator
    return {"results": Accelerator().save_state(), "warnings": profile.warnings}


def in_child(function, *arguments):
    """The JSON value that `function` returns in a forked child, or its traceback."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "answer.json")
        if (pid := os.fork()) == 0:
            try:
                os.chdir(folder)
                answer.write_text(json.dumps(function(*arguments)))
            except BaseException:
                answer.write_text(json.dumps({"error": traceback.format_exc()}))
            finally:
                os._exit(0)
        _, status = os.waitpid(pid, 0)
        return {"error": f"wait status {status}"} if status else json.loads(answer.read_text())


def main():
    gc.disable()
    import torch

    import hotstep._recorder.session  # noqa: F401

    torch.set_num_threads(1)
    for name in NAMES.values():
        name.owner()  # Imports its module.
    # What torch does only once is done here, and not in each child.
    torch.compile(torch.nn.Tanh(), backend="eager")(torch.ones(1))
    torch.optim.SGD([torch.ones(1)], lr=0).step()
    gc.freeze()
    gc.enable()
    warnings.simplefilter("error", RuntimeWarning)

    answers = {key: in_child(without, key) for key in NAMES}
    for feature in ("plain", "profiler"):
        answers[f"unrecorded {feature}"] = in_child(lambda f: train(f, contextlib.nullcontext())[0], feature)
    for feature in ("plain", "workers", "compile", "profiler", "leak", "ranks"):
        answers[feature] = in_child(outcome, feature)
    answers["deleted"] = in_child(with_legacy_profiler_deleted)
    answers["import"] = in_child(with_unhookable_import)
    print(json.dumps(answers))


@pytest.fixture(scope="module")
def answers():
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def check_job(answers, key, feature, lost_phases=()):
    """Checks that the job ran as it does unrecorded, and that its steps were recorded. Returns its outcome."""
    answer = answers[key]
    assert "error" not in answer, answer["error"]
    assert (
        answer["results"] == answers["unrecorded profiler" if feature == "profiler" else "unrecorded plain"]
    )
    assert answer["steps"] == STEPS and answer["hooks left"] == 0
    assert {"data_fetch", "forward", "backward", "optimizer"} - set(lost_phases) <= set(answer["phases"])
    assert not any("stopped early" in each or "could not be" in each for each in answer["warnings"])
    return answer


def losses(answer):
    return [each for each in answer["warnings"] if "this version of torch lacks" in each]


@pytest.mark.parametrize("feature", ["plain", "workers", "compile", "profiler", "leak", "ranks"])
def test_nothing_is_lost_under_this_torch(answers, feature):
    assert losses(check_job(answers, feature, feature)) == []


@pytest.mark.parametrize("key", sorted(TOOLKIT))
def test_the_toolkit_warns_of_a_missing_name_and_goes_on(answers, key):
    answer = answers[key]
    assert answer.get("results") == [4, None], answer
    assert f"hotstep: {answer['message']}" in answer["warnings"]


@pytest.mark.parametrize("key", sorted(TRIAL))
def test_a_trial_is_refused_if_torchs_files_cannot_be_redirected(answers, key):
    assert answers[key].get("refusal") == answers[key].get("message", "no message"), answers[key]


@pytest.mark.parametrize("key", sorted(NAMES.keys() - TOOLKIT - TRIAL))
def test_a_missing_name_costs_only_its_feature_and_is_reported(answers, key):
    lost_phases = []
    if "forward passes are not recorded" in NAMES[key].loss:
        lost_phases.append("forward")
    if key == "ITERATOR_NEXT":
        lost_phases.append("data_fetch")
    answer = check_job(answers, key, feature_for(key), lost_phases)
    is_reported = answer["is expected"] and key not in NEVER_REPORTED
    assert (answer["message"] in answer["warnings"]) == is_reported
    if answer["operators"] is not None:
        assert ("aten::addmm" in answer["operators"]) == (key not in NO_WINDOWS)


def test_a_name_that_is_really_deleted(answers):
    answer = check_job(answers, "deleted", "plain")
    assert losses(answer) == [compat.ENABLE_LEGACY_PROFILER.loss_message]
    assert "aten::addmm" in answer["operators"]


def test_a_hook_that_fails_does_not_break_the_import(answers):
    assert answers["import"].get("results") == "saved", answers["import"]
    assert any("Accelerator.save_state could not be hooked" in each for each in answers["import"]["warnings"])


# Private names of Python and of libraries other than torch.
NOT_TORCHS = {
    "_getframe", "_current_frames", "_exit", "_replace", "_make", "_fields", "_asdict", "_config", "_inheriting",
    "_initializing", "_io", "_frozen_importlib", "_frozen_importlib_external", "_npyio_impl", "_savez",
    "_save_checkpoint", "_bootstrap", "_load_unlocked", "_NormalAccessor", "_is_gil_enabled", "_init_weights",
    "_global_", "_here_", "_self_", "_target_", "_hotstep_pending_", "_hotstep_reach",
}  # fmt: skip
KEY_SUFFIXES = {"_time_ms", "_time_total", "_us", "_memory_usage", "_bytes", "_sent", "_recv"}


def is_private(word):
    return bool(re.fullmatch(r"_[A-Za-z]\w*", word))


def defined_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            yield node.attr


def foreign_names(tree):
    """Each attribute, import and dotted string that could name something of torch's, with its line."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            yield node.attr, node.lineno
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            for alias in node.names:
                yield f"{getattr(node, 'module', '')}.{alias.name}", node.lineno
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            is_dotted_name = re.fullmatch(r"[A-Za-z_][\w.]*", node.value)
            if is_dotted_name and not node.value.startswith("hotstep."):
                yield node.value, node.lineno


def test_no_private_name_is_used_outside_the_table():
    package = Path(hotstep.__file__).parent
    trees = {path: ast.parse(path.read_text()) for path in package.rglob("*.py")}
    del trees[package / "_torch" / "compat.py"]
    in_table = {word for name in NAMES.values() for word in str(name).split(".")}
    own = {word for tree in trees.values() for word in defined_names(tree)} - in_table
    # These have no underscore to give them away.
    unmarked = {
        "kineto_results",
        "enter_exit_hooks",
        "extra_ctx_ctor",
        "set_eval_frame",
        "skip_code",
        "guard_failures",
    }
    strays = [
        f"{path.relative_to(package)}:{line}: {word}"
        for path, tree in trees.items()
        for text, line in foreign_names(tree)
        for word in text.split(".")
        if word in unmarked or (is_private(word) and word not in own | NOT_TORCHS | KEY_SUFFIXES)
    ]
    assert not strays, "\n".join(strays)


def test_the_binding_reads_no_private_name_outside_the_table():
    binding = Path(__file__).parents[2] / "src" / "binding"
    source = "".join(path.read_text() for path in binding.rglob("*.c"))
    interned = set(re.findall(r'InternFromString\("(\w+)"\)', source))
    assert interned - {"__enter__", "__exit__"} <= {name.attribute for name in NAMES.values()}
    assert not re.findall(r'(?:GetAttrString|CallMethod)\([^,]+, "_[A-Za-z]\w*"', source)


if __name__ == "__main__":
    main()
