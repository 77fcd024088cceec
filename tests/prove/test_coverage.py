"""Markers tell which changed statements have yet to run, and leave the script's behaviour as it was."""

import builtins
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import hotstep
from hotstep._trial import coverage
from support import environment


def version(text, sign):
    """One side of a script in which `#+` ends the lines that only the patch has, and `#-` those it removes."""
    lines = textwrap.dedent(text).splitlines()
    return "\n".join(line for line in lines if not line.endswith("#-" if sign == "+" else "#+")) + "\n"


def stage(tmp_path, text, sign="+", name="job.py"):
    """Stage both sides of a file, and return its path. `sign` chooses this side."""
    path, folder = tmp_path / name, tmp_path / "scratch" / "1"
    own, other = version(text, sign), version(text, "-" if sign == "+" else "+")
    for file, source in (path, own), (f"{folder}/files{path}", own), (f"{folder}/other/files{path}", other):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(source)
    return path


def run_staged(path, monkeypatch, **names):
    """Run a staged file as a loaded module, in which `names` are defined."""
    monkeypatch.setenv("HOTSTEP_TRIAL", str(path.parent / "scratch" / "1"))
    module = type(sys)("job")
    vars(module).update(names, __file__=str(path))
    monkeypatch.setitem(sys.modules, "job", module)
    exec(coverage.compile_source(str(path), path.read_bytes()), vars(module))
    return module


@pytest.fixture
def unreached(tmp_path, monkeypatch):
    """Runs a script, and returns the text of the first unreached line at each of its calls to step()."""

    def run(text, sign="+"):
        path, answers = stage(tmp_path, text, sign), []

        def step():
            if not answers:
                coverage.end_setup()
            place = coverage.first_unreached()
            answers.append(place and path.read_text().splitlines()[place[1] - 1].split("#")[0].strip())

        run_staged(path, monkeypatch, step=step)
        return answers

    return run


def test_an_early_exit_is_awaited_though_its_test_ran_only_in_setup(unreached):
    script = """
        for epoch in range(9):
            if epoch > 1:  #+
                break  #+
            step()
        step()
    """
    assert unreached(script) == ["break", "break", None]


def test_a_branch_is_awaited_in_a_function_that_the_loop_calls(unreached):
    script = """
        def adjust(epoch):
            if epoch == 1:
                rate = 1  #-
                rate = 2  #+
        for epoch in range(2):
            adjust(epoch)
            step()
    """
    assert unreached(script) == ["rate = 2", None]


@pytest.mark.parametrize(("sign", "expected"), [("-", ["score = 1", None]), ("+", [None, None])])
def test_removed_code_is_awaited_on_the_side_that_has_it(unreached, sign, expected):
    script = """
        for epoch in range(2):
            step()
            score = 1  #-
    """
    assert unreached(script, sign) == expected


def test_an_evaluation_inside_a_print_is_awaited(unreached):
    script = """
        def evaluate(): return 1
        for epoch in range(2):
            if epoch == 1:  #-
                print(evaluate())  #-
            step()
    """
    assert unreached(script, "-") == ["print(evaluate())", None]


def test_code_that_became_conditional_must_be_seen_skipped(unreached):
    script = """
        for i in range(3):
            update = i  #-
            if i < 2:  #+
                update = i  #+
            step()
    """
    assert unreached(script) == ["if i < 2:", "if i < 2:", None]


def test_a_statement_that_leaves_its_loop_has_changed(unreached):
    script = """
        for i in range(2):
            step()
            total = i  #-
        total = i  #+
    """
    assert unreached(script) == ["total = i"] * 2


def test_a_new_with_does_not_change_what_it_wraps(unreached):
    script = """
        import contextlib
        for i in range(2):
            if i > 5:  #-
                late = 1  #-
            with contextlib.nullcontext():  #+
                if (i > 5):  # A comment. #+
                    late = 1  #+
            step()
    """
    assert unreached(script) == [None, None]


def test_code_that_is_not_expected_to_run_is_left_out(unreached):
    script = """
        resume, device = False, "cpu"
        def spare_helper():  #+
            return 1  #+
        def build():
            if resume:  #+
                state = 1  #+
            return 0
        build()
        for i in range(2):
            try:  #+
                assert i < 5  #+
            except AssertionError:  #+
                i = 0  #+
            if i > 5:  #+
                print(i)  #+
            if i > 6:  #+
                raise ValueError  #+
            if device == "cuda":  #+
                pinned = True  #+
            step()
    """
    assert unreached(script) == [None, None]


def test_a_method_that_a_library_may_call_is_awaited(unreached):
    script = """
        class Hooks(dict):
            def validation_step(self):
                return 1  #-
                return 2  #+
        Hooks()
        step()
    """
    assert unreached(script) == ["return 2"]


def test_markers_keep_docstrings_line_numbers_and_classes(tmp_path, monkeypatch):
    script = """\
        "The module."
        from __future__ import annotations  #+
        import enum, sys  #+
        class Colour(enum.Enum):  #+
            "The class."  #+
            RED = 1  #+
        def line() -> Undefined:  #+
            "The function."  #+
            return sys._getframe().f_lineno  #+
    """
    job = run_staged(stage(tmp_path, script), monkeypatch)
    assert (job.__doc__, job.Colour.__doc__, job.line.__doc__) == (
        "The module.",
        "The class.",
        "The function.",
    )
    assert list(job.Colour.__members__) == ["RED"]
    flag = job.line.__code__.co_names[0]
    assert getattr(builtins, flag)
    assert job.line() == 9
    assert not getattr(builtins, flag)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_markers_survive_torch_compile_and_torchscript(tmp_path, monkeypatch):
    import torch

    script = """
        import torch
        class Scripted(torch.nn.Module):
            def forward(self, x):
                return x  #-
                return x + 1  #+
        def double(x):
            return x + x  #-
            return x * 2  #+
        scripted, compiled = torch.jit.script(Scripted()), torch.compile(double, fullgraph=True, backend="eager")
    """
    job = run_staged(path := stage(tmp_path, script), monkeypatch)
    assert job.scripted(torch.ones(1)) == 2
    assert coverage.first_unreached() == (str(path), 7)
    assert job.compiled(torch.ones(1)) == 2
    assert coverage.first_unreached() is None
    coverage.end_setup()
    with torch.compiler.set_stance("fail_on_recompile"):
        assert job.compiled(torch.ones(1)) == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_marker_counts_when_another_process_reaches_it(tmp_path, method):
    script = f"""
        import multiprocessing
        from hotstep._trial import coverage
        def work():
            return 1  #-
            return 2  #+
        if __name__ == "__main__":
            print(coverage.first_unreached()[1])
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            child.join()
            print(coverage.first_unreached())
    """
    package = Path(hotstep.__file__).parent
    variables = environment(
        PYTHONPATH=f"{package / '_boot'}{os.pathsep}{package.parent}",
        HOTSTEP_TRIAL=str(tmp_path / "scratch" / "1"),
    )
    output = subprocess.check_output(
        [sys.executable, stage(tmp_path, script)], env=variables, text=True, timeout=60
    )
    assert output.split() == ["5", "None"]
