"""The patch that each fix function writes. In a source, `#1` marks a line to fix, and `#L` the model's call."""

import re
import subprocess
import textwrap
from pathlib import Path

import patcher_calls
import pytest

from hotstep._fixes import proposals
from hotstep._fixes.candidates import Candidate
from hotstep._fixes.edits import Edit


@pytest.fixture
def patcher(inside):
    return patcher_calls.call


def propose(patcher, name, source, encoding="utf-8", newline="\n", base=0, **fields):
    """Writes `source` to train.py, asks for the fix `name`, and returns the fields of the answer."""
    source = textwrap.dedent(source).lstrip("\n")
    Path("train.py").write_text(re.sub(" *#[1L]", "", source), encoding, newline=newline)
    lines = list(enumerate(source.splitlines(), 1))
    locations = {
        key: [{"file": "train.py", "line": number, "source": ""} for number, line in lines if mark in line]
        for key, mark in (("lines", "#1"), ("loop", "#L"))
    }
    defaults = {"id": 0, "name": name, "current": 0, "wanted": 2, "threads": 0, "by_trainer": False}
    request = [defaults | locations | fields]
    return patcher("propose", base, "python", "train.py", request=request).decode().split("\0")


def diff_of(patcher, old, new):
    return patcher("describe", old, new).split(b"\0")[-2]


CASES = [
    ("more_workers", {}, "a = DataLoader(d) #1", "a = DataLoader(d, num_workers=2, persistent_workers=True)"),
    (
        "more_workers",
        {},
        "a = DataLoader( #1\n    d,\n    shuffle=True,  # é\n)",
        "a = DataLoader(\n    d,\n    shuffle=True,  # é\n    num_workers=2,\n    persistent_workers=True,\n)",
    ),
    (
        "more_workers",
        {},
        "N = 0\nDataLoader(d, num_workers=N) #1",
        "N = 2\nDataLoader(d, num_workers=N, persistent_workers=N > 0)",
    ),
    (
        "more_workers",
        {"by_trainer": True},
        "TrainingArguments('é') #1",
        "TrainingArguments('é', dataloader_num_workers=2, dataloader_persistent_workers=True)",
    ),
    (
        "persistent_workers",
        {},
        "DataLoader(d, **kw) #1",
        'DataLoader(d, **{"persistent_workers": True, **kw})',
    ),
    (
        "fewer_workers",
        {"wanted": 0},
        "DataLoader(d, num_workers=9, prefetch_factor=4) #1",
        "DataLoader(d, num_workers=0, prefetch_factor=None)",
    ),
    ("loader_batch", {"current": 1, "wanted": 32}, "DataLoader(d, 1) #1", "DataLoader(d, 32)"),
    (
        "sliced_batch",
        {"current": 2, "wanted": 32},
        "for i in range(0, n, 2):\n    x = X[i : i + 2] #1",
        "for i in range(0, n, 32):\n    x = X[i : i + 32]",
    ),
    (
        "cached_samples",
        {},
        "import argparse\nimport math\nclass D:\n  def __getitem__(s, i):\n    return i #1",
        "import argparse\nimport functools\nimport math\nclass D:\n  @functools.cache\n  def __getitem__(s, i):\n    return i",
    ),
    (
        "pinned_memory",
        {},
        "DataLoader(d) #1\nx = x.to(gpu) #1",
        "DataLoader(d, pin_memory=True)\nx = x.to(gpu, non_blocking=True)",
    ),
    (
        "no_grad_function",
        {},
        "import torch as th\ndef test():\n\tm(x) #1",
        "import torch as th\n@th.no_grad()\ndef test():\n\tm(x)",
    ),
    (
        "no_grad_call",
        {},
        'from torch import nn\nif 1:\n\ty = m(x, """a #1\nb""",\n\t\t3)',
        'import torch\nfrom torch import nn\nif 1:\n\twith torch.no_grad():\n\t\ty = m(x, """a\nb""",\n\t\t\t3)',
    ),
    ("optimizer_kernel", {}, "Adam(p for p in ps) #1", "Adam((p for p in ps), fused=True)"),
    ("optimizer_kernel", {}, "Adam(ps, foreach=True) #1", "Adam(ps, foreach=False, fused=True)"),
    ("sparse_gradients", {}, "nn.Embedding(9, 9) #1\nSGD(ps) #1", "nn.Embedding(9, 9, sparse=True)\nSGD(ps)"),
    ("no_anomaly_mode", {}, "ON = True\nset_detect_anomaly(ON) #1", "ON = False\nset_detect_anomaly(ON)"),
    ("no_blocking", {}, "import os\nos.environ['CUDA_LAUNCH_BLOCKING'] = '1' #1\ngo()", "import os\ngo()"),
    ("no_collection", {}, "for i in x:\n  if i % 2:\n    gc.collect() #1\n  go()", "for i in x:\n  go()"),
    ("frozen_heap", {}, "for i in x:\n  m(i) #L", "import gc\ngc.freeze()\nfor i in x:\n  m(i)"),
    ("fewer_threads", {}, "torch.set_num_threads(64) #1", "torch.set_num_threads(2)"),
    ("cudnn_on", {}, "torch.backends.cudnn.enabled = False #1", "torch.backends.cudnn.enabled = True"),
    (
        "tensor_cores",
        {},
        "import torch\nwhile 1: m(x) #L",
        'import torch\ntorch.set_float32_matmul_precision("high")\nwhile 1: m(x)',
    ),
    (
        "channels_last",
        {},
        "import torch\nnet = Net() #1",
        "import torch\nnet = Net()\nnet.to(memory_format=torch.channels_last)",
    ),
    ("compiled_model", {}, "self.net = Net() #1", "self.net = Net()\nself.net.compile()"),
    ("cleared_gradients", {}, "if 1: scaler.step(opt) #1", "if 1: scaler.step(opt); opt.zero_grad()"),
]


@pytest.mark.parametrize(("name", "fields", "source", "patched"), CASES)
def test_a_fix_changes_no_more_than_it_must(patcher, name, fields, source, patched):
    propose(patcher, name, source, **fields)
    patcher("apply", 1)
    assert Path("train.py").read_text() == patched


@pytest.mark.parametrize(("head", "forks"), [("", True), ("if __name__ == '__main__':\n    ", False)])
def test_workers_are_forked_where_they_would_run_the_script_again(patcher, monkeypatch, head, forks):
    monkeypatch.setattr("multiprocessing.get_all_start_methods", lambda: ["forkserver", "fork"])
    propose(patcher, "more_workers", head + "DataLoader(d) #1")
    assert (b'multiprocessing_context="fork"' in diff_of(patcher, 0, 1)) == forks


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_diff_and_the_applied_file_agree_in_any_encoding(patcher, encoding, newline):
    head = "# coding: latin-1\n" if encoding == "latin-1" else '"""Trains."""\n'
    propose(patcher, "no_grad_call", head + "é = m('é') #1", encoding, newline)
    Path("train.py").chmod(0o750)
    before, diff = Path("train.py").read_bytes(), diff_of(patcher, 0, 1)
    patcher("apply", 1)
    wanted = head + "import torch\nwith torch.no_grad():\n    é = m('é')"
    assert Path("train.py").read_bytes() == wanted.replace("\n", newline).encode(encoding)
    assert Path("train.py").stat().st_mode & 0o777 == 0o750
    subprocess.run(["patch", "-sRp1", "--binary"], input=diff, check=True)
    assert Path("train.py").read_bytes() == before


def test_a_file_that_changed_meanwhile_is_refused(patcher):
    propose(patcher, "fewer_threads", "torch.set_num_threads(64) #1")
    Path("train.py").write_text("edited")
    with pytest.raises(SystemExit, match=r"train\.py has changed"):
        patcher("apply", 1)
    assert Path("train.py").read_text() == "edited" and not list(Path().glob(".*"))


def test_a_line_that_cannot_be_patched_gets_a_reason(patcher):
    _, number, *_, reason, _ = propose(patcher, "more_workers", "batches = make() #1")
    assert (number, reason) == ("-1", "its line does not show the loader being made")


def first_patch(patcher, name, source, **fields):
    """The bit of the first candidate's patch."""
    return 1 << int(propose(patcher, name, source, **fields)[1])


@pytest.mark.parametrize("source", ["x = 1\nDataLoader(d) #1", "x = 1\nDataLoader(d, num_workers=1) #1"])
def test_patches_that_clash_are_refused_and_nothing_is_written(patcher, tmp_path, source):
    more = first_patch(patcher, "more_workers", source, wanted=4)
    fewer = first_patch(patcher, "loader_in_loop", source)
    before = Path("train.py").read_bytes()
    reason = 'the patches "num_workers=4" and "num_workers=0" clash at train.py:2'
    for command in (
        ["apply", more | fewer],
        ["describe", more, more | fewer],
        ["stage", more | fewer, tmp_path],
    ):
        with pytest.raises(SystemExit) as refused:
            patcher(*command)
        assert refused.value.code == reason
    assert Path("train.py").read_bytes() == before and not (tmp_path / "files").exists()
    assert [patcher("clash", patches).decode() for patches in (more, fewer, more | fewer)] == ["", "", reason]


def test_a_patch_that_would_undo_part_of_a_kept_patch_gets_a_reason(patcher):
    source = "import torch\ntorch.set_num_threads(64) #1\ngo()"
    kept = first_patch(patcher, "fewer_threads", source)
    _, number, *_, reason, _ = propose(patcher, "no_collection", source, base=kept)
    assert number == "-1"
    assert reason == 'the patches "torch.set_num_threads(2)" and "without the call" clash at train.py:2'


def test_a_patch_whose_own_edits_overlap_gets_a_reason(patcher, monkeypatch):
    overlapping = [Edit(str(Path("train.py").absolute()), 0, end, "") for end in (2, 4)]
    monkeypatch.setitem(proposals._FIX_FUNCTIONS, "faulty", lambda _: [Candidate("both", overlapping)])
    _, number, *_, reason, _ = propose(patcher, "faulty", "go(1) #1")
    assert (number, reason) == ("-1", 'the patch "both" has two edits that clash at train.py:1')


def test_identical_edits_are_no_clash(patcher):
    source = "DataLoader(d) #1"
    patches = first_patch(patcher, "more_workers", source) | first_patch(
        patcher, "persistent_workers", source
    )
    patcher("apply", patches)
    assert Path("train.py").read_text() == "DataLoader(d, num_workers=2, persistent_workers=True)"


def test_a_later_round_revises_a_kept_value_whichever_was_proposed_first(patcher):
    source = "DataLoader(d, num_workers=0) #1\n"
    first_patch(patcher, "fewer_workers", source, wanted=4)
    kept = first_patch(patcher, "fewer_workers", source, wanted=8)
    for old, new in ((8, 4), (4, 8)):
        revision = first_patch(patcher, "fewer_workers", source, base=kept, present=old, wanted=new)
        removed, added = diff_of(patcher, kept, kept | revision).decode().splitlines()[-2:]
        assert removed.startswith(f"-DataLoader(d, num_workers={old},")
        assert added.startswith(f"+DataLoader(d, num_workers={new},")
        kept |= revision


# Each is the body of a function. The patch adds the lines with "+", removes those with "-", and indents
# those with ">". AUTOCAST stands for the `with` line.
AUTOCAST_CASES = {
    "logging before backward": """
          for x, y in loader:
        +     AUTOCAST
        >     out = model(x) #L
        >     # The loss.
        >     loss = criterion(out,
        >                      y)

        >     if verbose:
        >         print(loss.item())
        >     optimizer.zero_grad()
              loss.backward()
              optimizer.step()
              print(loss.item())
        """,
    "scaler and accumulation": """
        + AUTOCAST
        > loss = criterion(model(x), y) #L
        > loss = loss / 4
          scaler.scale(loss).backward()
          if i % 4 == 0:
              scaler.step(optimizer)
        """,
    "all in one statement": """
        - model(x).square().mean().backward() #L
        + AUTOCAST
        +     loss = model(x).square().mean()
        + loss.backward()
        """,
    "loss in the statement of backward": """
        + AUTOCAST
        > loss, out = 0, model(x) #L
        - scaler.scale(criterion(out, y) / 4).backward()
        +     loss_2 = criterion(out, y) / 4
        + scaler.scale(loss_2).backward()
        """,
    "loss on several lines": """
        - (first(model(x)) #L
        -  + second(x)).backward(retain_graph=True)
        + AUTOCAST
        +     loss = (first(model(x))
        +  + second(x))
        + loss.backward(retain_graph=True)
        """,
    "backward in an inner block": """
        + AUTOCAST
        > out = model(x) #L
        > loss = criterion(out, y)
          if is_training:
              accelerator.backward(loss)
        """,
    "loss and backward in an inner block": """
        + AUTOCAST
        > out = model(x) #L
          if is_training:
        +     AUTOCAST
        >     loss = criterion(out, y)
              loss.backward()
        """,
    "backward in an outer block": """
        + AUTOCAST
        > if has_mask:
        >     out = model(x, mask) #L
        > else:
        >     out = model(x)
        > loss = criterion(out, y)
          loss.backward()
        """,
    "autocast that is switched off": """
          with torch.autocast("cuda", enabled=False):
        +     AUTOCAST
        >     out = model(x) #L
        >     loss = criterion(out, y)
          loss = loss / 4
          loss.backward()
        """,
    "two backward passes": """
        + AUTOCAST
        > fake = generator(z) #L
        > d_loss = criterion(critic(fake.detach()), 0)
          d_loss.backward()
          d_opt.step()
        + AUTOCAST
        > g_loss = criterion(critic(fake), 1)
          g_loss.backward()
        """,
    "backward in the caller": """
          def compute(x):
              out = model(x) #L
              return criterion(out, y)
        + AUTOCAST
        > loss = compute(x) + penalty() #L
          loss.backward()
        """,
    "backward in a function of the file": """
          def update(value):
              value.backward()
        + AUTOCAST
        > out = model(x) #L
        > loss = criterion(out, y)
          norm = update(loss)
        """,
    "backward in a library": """
        + AUTOCAST
        > out = model(x) #L
        > loss = criterion(out, y)
          norm = loss_scaler(loss, optimizer)
        """,
    "caller of a function that trains": """
          def epoch():
        +     AUTOCAST
        >     out = model(x) #L
              engine.learn(out)
              opt.step()
          score = epoch() #L
          save(score, optimizer)
        """,
    "backward in a trainer": """
        + AUTOCAST
        > out = self.model(x) #L
        > return criterion(out, y)
        """,
    "evaluation before training": """
          for x, y in held_out:
        +     AUTOCAST
        >     out = model(x) #L
        >     total += criterion(out, y).item()
              bar.update()
          for x, y in loader:
              out = model(x)
              criterion(out, y).backward()
        """,
    "generator": """
        + AUTOCAST
        > out = model(x) #L
          reply = yield out
        """,
}


def autocast_sources(case):
    """The source before and after the patch."""
    before, after = "import torch\ndef train():\n", "import torch\ndef train():\n"
    for line in textwrap.dedent(case).strip("\n").splitlines():
        mark, code = line[:1], "    " + line[2:] if line else ""
        if mark != "+":
            before += f"{code}\n"
        if mark != "-":
            after += f"    {code}\n" if mark == ">" else f"{code}\n"
    head = 'with torch.autocast("cuda", torch.bfloat16):'
    return before, after.replace(" #L", "").replace("AUTOCAST", head)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("name", AUTOCAST_CASES)
def test_autocast_covers_the_model_and_the_loss_but_not_backward(patcher, name, newline):
    before, after = autocast_sources(AUTOCAST_CASES[name])
    propose(patcher, "tensor_cores", before, newline=newline)
    patcher("apply", 2)
    assert Path("train.py").read_bytes().decode() == after.replace("\n", newline)


@pytest.mark.parametrize(
    "source", ["while 1: m(x).backward() #L", "while 1:\n  loss = m(x); loss.backward() #L"]
)
def test_only_tf32_is_tried_where_autocast_would_cover_backward(patcher, source):
    assert propose(patcher, "tensor_cores", source)[4::5] == ["TF32"]


def test_removing_a_line_under_autocast_is_a_clash(patcher):
    source = "while 1:\n  loss = m(x) #L\n  gc.collect() #1\n  loss.backward()"
    propose(patcher, "tensor_cores", source)
    removal = first_patch(patcher, "no_collection", source)
    assert patcher("clash", 2 | removal).endswith(b"clash at train.py:3")
