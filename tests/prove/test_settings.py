"""A fix sets a value where the user sets it. Each job is then run, to see that the value arrives."""

import json
import os
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from patcher_calls import call, describe, give, propose, stage, write

from hotstep._fixes.source_file import SourceFile
from hotstep._fixes.tracing.config_file import read_scalars

pytestmark = pytest.mark.usefixtures("inside")

FAKES = "def DataLoader(*_, num_workers=0, **others):\n    print(repr(num_workers))\n"
HEAD = "import argparse, json, os\nfrom fakes import DataLoader\n"
PARSER = "p = argparse.ArgumentParser()\np.add_argument('-j', '--workers', type=int, default=0)\nargs = p.parse_args()\n"
LOADER = "DataLoader(0, num_workers=args.workers) #1\n"
HYDRA = {
    "conf/train.yaml": "defaults:\n  - _self_\n  - data: small\n  - experiment: null\ncores: 0\n",
    "conf/data/small.yaml": "_target_: data.Module\nworkers: 0 # none\n",
    "conf/data/bare.yaml": "_target_: data.Module\n",
    "conf/data/shared.yaml": "_target_: data.Module\nworkers: ${cores}\n",
    "conf/experiment/e.yaml": "# @package _global_\ndefaults:\n  - override /data: shared\n",
    "data.py": HEAD
    + "class Module:\n  def __init__(self, workers=0):\n    DataLoader(0, num_workers=workers) #1\n",
    "train.py": """
        import hydra
        @hydra.main(version_base=None, config_path="conf", config_name="train")
        def main(cfg):
            hydra.utils.instantiate(cfg.data)
        main()
        """,
}


def script(source, **others):
    return {"train.py": HEAD + textwrap.dedent(source)} | {
        f"{name}.py": HEAD + textwrap.dedent(text) for name, text in others.items()
    }


def case(name, files, arguments, expected, needs="json"):
    """`expected` is the new arguments, a variable, or (file, old text, new text)."""
    return pytest.param(files, arguments, expected, needs, id=name)


CASES = [
    case("flag", script(PARSER + LOADER), "", "--workers 2"),
    case("flag replaced", script(PARSER + LOADER), "--workers 1 --workers=0", "--workers=2"),
    case("short flag replaced", script(PARSER + LOADER), "-j0", "--workers 2"),
    case(
        "dest",
        script(PARSER.replace("'-j', '--workers'", "'--procs', dest='workers'") + LOADER),
        "",
        "--procs 2",
    ),
    case(
        "limit",
        script(PARSER + "n = min(args.workers, 64)\nDataLoader(0, num_workers=n) #1"),
        "",
        "--workers 2",
    ),
    case(
        "rebound",
        script(PARSER + "n = args.workers\nn = 0\nDataLoader(0, num_workers=n) #1"),
        "",
        ("train.py", "n = 0", "n = 2"),
    ),
    case(
        "command line not read",
        script(PARSER.replace("parse_args()", "parse_args([])") + LOADER),
        "",
        ("train.py", "default=0", "default=2"),
    ),
    case(
        "other files, constructor and **kwargs",
        script(
            "import data\nfrom cli import get\ndata.Child(**vars(get())).load()",
            cli="def get():\n" + textwrap.indent(PARSER, "  ") + "  return args",
            data="""
            class Base:
                def __init__(self, count=0):
                    self.options = dict(shuffle=True)
                    self.options.update(num_workers=count)
                def load(self):
                    DataLoader(0, **self.options) #1
            class Child(Base):
                def __init__(self, **kwargs):
                    super().__init__(kwargs["workers"])
            """,
            evaluate="p = argparse.ArgumentParser()\np.add_argument('--eval', dest='workers')",
        ),
        "",
        "--workers 2",
    ),
    case(
        "hparams",
        script(
            PARSER
            + textwrap.dedent("""
            class Data(__import__("lightning_like").Base):
                def __init__(self, count=0):
                    self.save_hyperparameters()
                def load(self):
                    DataLoader(0, num_workers=self.hparams.count) #1
            Data(args.workers).load()
            """),
            lightning_like="import sys\nclass Base:\n  def save_hyperparameters(self):\n    self.hparams = argparse.Namespace(count=sys._getframe(1).f_locals['count'])",
        ),
        "",
        "--workers 2",
    ),
    case(
        "dataclass default",
        script("""
            from dataclasses import dataclass, field
            @dataclass
            class Data:
                workers: int = 0
            @dataclass
            class Config:
                data: Data = field(default_factory=Data)
            def run(cfg):
                DataLoader(0, num_workers=cfg.data.workers) #1
            run(Config())
            """),
        "",
        ("train.py", "int = 0", "int = 2"),
    ),
    case(
        "imported constant",
        script("from consts import *\nDataLoader(0, num_workers=N) #1", consts="M, N = 0, 0"),
        "",
        ("consts.py", "0, 0", "0, 2"),
    ),
    case("variable", script("DataLoader(0, num_workers=int(os.environ.get('JOBS', 0))) #1"), "", "JOBS=2"),
    case("getenv", script("N = int(os.getenv('JOBS', '0'))\nDataLoader(0, num_workers=N) #1"), "", "JOBS=2"),
    case(
        "flag read by exec",
        script("import sys\nworkers = 1\nexec(sys.argv[1][2:])\nDataLoader(0, num_workers=workers) #1"),
        "--workers=0",
        "--workers=2",
    ),
    case(
        "yaml named by a flag",
        script("""
            import yaml
            p = argparse.ArgumentParser()
            p.add_argument("--config", default="a.yaml")
            with open(p.parse_args().config) as f:
                cfg = yaml.safe_load(f)
            DataLoader(0, num_workers=cfg["data"].get("workers", 0)) #1
            """)
        | {"a.yaml": "data: {workers: 0}\n", "b.yaml": "workers: 0\ndata:\n  workers: 0  # none\n"},
        "--config b.yaml",
        ("b.yaml", "0  #", "2  #"),
        "yaml",
    ),
    case(
        "json beside the script",
        script(
            "from pathlib import Path\ncfg = json.loads((Path(__file__).parent / 'conf' / 'a.json').read_text())\nDataLoader(0, **cfg['loader']) #1"
        )
        | {"conf/a.json": '{"num_workers": 0, "loader": {"num_workers":0}}'},
        "",
        ("conf/a.json", ":0", ":2"),
    ),
    case(
        "toml",
        script(
            "import tomllib\ncfg = tomllib.load(open('a.toml', 'rb'))\nDataLoader(0, num_workers=cfg['a']['n']) #1"
        )
        | {"a.toml": "n=0\n[a]\nn = 0\n"},
        "",
        ("a.toml", "= 0", "= 2"),
        "tomllib",
    ),
    case(
        "click",
        script(
            "import click\n@click.command()\n@click.option('-w', '--procs', 'n', default=0)\ndef main(n):\n  DataLoader(0, num_workers=n) #1\nmain()"
        ),
        "-w 0",
        "--procs 2",
        "click",
    ),
    case(
        "typer",
        script(
            "import typer\ndef main(n_jobs: int = 0):\n  DataLoader(0, num_workers=n_jobs) #1\ntyper.run(main)"
        ),
        "",
        "--n-jobs 2",
        "typer",
    ),
    case(
        "fire",
        script("import fire\ndef main(n_jobs=0):\n  DataLoader(0, num_workers=n_jobs) #1\nfire.Fire(main)"),
        "--n-jobs=0",
        "--n-jobs=2",
        "fire",
    ),
    case(
        "tyro",
        script("""
            import dataclasses, tyro
            @dataclasses.dataclass
            class Data:
                n_jobs: int = 0
            @dataclasses.dataclass
            class Config:
                data: Data
            DataLoader(0, num_workers=tyro.cli(Config).data.n_jobs) #1
            """),
        "",
        "--data.n-jobs 2",
        "tyro",
    ),
    case(
        "absl",
        script(
            "from absl import app, flags\nF = flags.FLAGS\nflags.DEFINE_integer('n_jobs', 0, '')\ndef main(_):\n  DataLoader(0, num_workers=F.n_jobs) #1\napp.run(main)"
        ),
        "",
        "--n_jobs 2",
        "absl",
    ),
    case("hydra", HYDRA, "data.workers=0 cores=1", "data.workers=2 cores=1", "hydra"),
    case("hydra without the key", HYDRA, "data=bare", "data=bare ++data.workers=2", "hydra"),
    case("hydra with a reference", HYDRA, "experiment=e", "experiment=e cores=2", "hydra"),
]


@pytest.mark.parametrize(("files", "arguments", "expected", "needs"), CASES)
def test_workers_are_set_where_the_user_sets_them(files, arguments, expected, needs):
    write(files | {"fakes.py": FAKES})
    before = {name: Path(name).read_text() for name in files}
    job = f"python train.py {arguments}"
    patch, title = propose("more_workers", job)[0]
    assert patch, title
    argv, environment = stage(patch, job)
    call("apply", patch)
    if isinstance(expected, tuple):
        name, old, new = expected
        assert new in Path(name).read_text() and old not in Path(name).read_text()
        assert (argv, environment) == (job.split(), [])
    else:
        assert " ".join(argv[2:] + environment) == expected
        assert {name: Path(name).read_text() for name in files} == before
    if find_spec(needs):
        variables = os.environ | dict(pair.split("=") for pair in environment)
        assert subprocess.check_output([sys.executable, *argv[1:]], env=variables, text=True) == "2\n"


@pytest.mark.parametrize(
    "value", ["os.cpu_count() // 2", "0 if DEBUG else 8", "pick()", "N * 2", "args.other", "COUNTER"]
)
def test_an_expression_that_cannot_be_traced_is_not_overwritten(value):
    write(
        script(
            f"{PARSER}DEBUG = True\nN = 0\nCOUNTER = 0\nCOUNTER += N\nDataLoader(0, num_workers={value}) #1"
        )
    )
    assert propose("more_workers") == [
        (0, f"`{value}` cannot be traced to a flag, a configuration key or a constant")
    ]


def test_tracing_ends_on_a_value_that_is_made_from_itself():
    walks = "".join(f"  if more():\n    walk(node.{name})\n" for name in "abcdefgh")
    write(script(f"def walk(node):\n{walks}  DataLoader(0, num_workers=node.n) #1"))
    assert propose("more_workers") == [
        (0, "`node.n` cannot be traced to a flag, a configuration key or a constant")
    ]


def test_a_flag_is_tried_alone_and_then_with_persistent_workers():
    write(script(PARSER + LOADER))
    (alone, first), (both, second), (_, third) = propose("more_workers")
    assert [first, second, third] == [
        "pass --workers 2",
        "pass --workers 2, with persistent workers",
        "pass --workers 4",
    ]
    assert describe(0, alone) == (["--workers", "2"], [], [], "")
    assert "num_workers=args.workers, persistent_workers=args.workers > 0" in describe(0, both)[-1]


def test_no_workers_by_flag_keeps_the_options_that_need_workers_valid():
    write(
        script(
            PARSER + "DataLoader(0, num_workers=args.workers, persistent_workers=True, prefetch_factor=4) #1"
        )
    )
    patch, _ = propose("loader_in_loop", "python train.py -j 4", current=4)[0]
    assert (
        "persistent_workers=args.workers > 0, prefetch_factor=4 if args.workers else None"
        in describe(0, patch)[-1]
    )


@pytest.mark.parametrize(
    "launcher",
    [
        "python -m pkg.train",
        "torchrun -j 9 pkg/train.py",
        "python -m torch.distributed.run -j 9 -m pkg.train",
    ],
)
def test_only_the_arguments_of_the_script_are_replaced(launcher):
    write({"pkg/train.py": "from .cli import args\n" + LOADER, "pkg/cli.py": HEAD + PARSER})
    job = f"{launcher} -j 0 --lr 1"
    assert " ".join(stage(propose("more_workers", job)[0][0], job)[0]) == f"{launcher} --workers 2 --lr 1"


def test_a_shell_script_that_ignores_its_arguments_gets_a_reason():
    write(script(PARSER + LOADER) | {"a.sh": "python train.py", "b.sh": 'python train.py "$@"'})
    assert propose("more_workers", "bash a.sh") == [
        (0, "the job's command does not hand on arguments; pass --workers 2 inside it")
    ]
    assert propose("more_workers", "bash b.sh")[0][1] == "pass --workers 2"


def test_two_values_for_a_flag_clash_unless_the_later_revises_the_kept_one():
    write(script(PARSER + LOADER))
    given, _ = give("arguments", "-j 8 --lr 1")
    assert call("clash", given | propose("more_workers")[0][0]).endswith(
        b'and "pass --workers 2" clash at --workers'
    )
    revision, _ = propose("fewer_workers", base=given, current=8, wanted=4)[0]
    assert stage(given | revision)[0][2:] == ["--lr", "1", "--workers", "4"]
    assert describe(given, given | revision)[0] == ["--workers", "4"]


HF = "from transformers import HfArgumentParser\nmodel, training = HfArgumentParser((M, TrainingArguments)).parse_args_into_dataclasses() #1"
TRAINER = {"by_trainer": True}
BATCH = {"current": 2, "wanted": 32}
PIN = "DataLoader(0, pin_memory=args.x) #1"
LIGHTNING = "from lightning.pytorch.cli import LightningCLI\nclass D(LightningDataModule):\n  def __init__(self, n=0):\n    DataLoader(0, num_workers=n) #1\nLightningCLI(M, D)"
OTHER_FIXES = [
    ("pinned_memory", {}, "'--x', action='store_true'", PIN, "", "pass --x"),
    ("pinned_memory", {}, "'--x', action=argparse.BooleanOptionalAction", PIN, "--no-x", "pass --x"),
    ("pinned_memory", {}, "'--no-x', dest='x', action='store_false'", PIN, "--no-x", "drop --no-x"),
    ("pinned_memory", {}, "'--x', action='store_true'", PIN.replace("args", "not args"), "--x", "drop --x"),
    (
        "persistent_workers",
        {},
        "'--x', type=int, default=0",
        "DataLoader(0, persistent_workers=bool(args.x)) #1",
        "",
        "pass --x 1",
    ),
    (
        "no_anomaly_mode",
        {},
        "'--x', action='store_true'",
        "if args.x:\n  set_detect_anomaly(True) #1",
        "--x",
        "drop --x",
    ),
    ("no_anomaly_mode", {}, "'--x', type=bool", "Trainer(detect_anomaly=args.x) #1", "--x 1", "pass --x ''"),
    ("no_anomaly_mode", {}, "'--x'", "set_detect_anomaly(os.getenv('A', '1') == '1') #1", "", "set A=0"),
    ("fewer_threads", {}, "'--x', default=64", "torch.set_num_threads(args.x) #1", "", "pass --x 2"),
    (
        "cudnn_tuning",
        {},
        "'--x', action='store_true'",
        "torch.backends.cudnn.benchmark = args.x #1",
        "",
        "pass --x",
    ),
    ("optimizer_kernel", {}, "'--x', action='store_true'", "Adam(ps, fused=args.x) #1", "", "pass --x"),
    ("loader_batch", BATCH, "'--x', default=2", "DataLoader(0, args.x // ranks) #1", "", "pass --x 32"),
    (
        "loader_batch",
        BATCH,
        "'--x', default=8",
        "DataLoader(0, args.x // ranks) #1",
        "",
        "`args.x // ranks` cannot be traced to a flag, a configuration key or a constant",
    ),
    ("sliced_batch", BATCH, "'--x', default=9", "x = X[i : i + args.x] #1", "--x 2", "pass --x 32"),
    (
        "more_workers",
        TRAINER,
        "'--x'",
        "TrainingArguments(dataloader_num_workers=args.x) #1",
        "",
        "pass --x 2",
    ),
    ("more_workers", TRAINER, "'--x'", HF, "", "pass --dataloader_num_workers 2"),
    ("optimizer_kernel", TRAINER, "'--x'", HF, "", "pass --optim adamw_torch_fused"),
    ("more_workers", {}, "'--x'", LIGHTNING, "fit", "pass --data.n 2"),
]


@pytest.mark.parametrize(("name", "fields", "flag", "source", "arguments", "title"), OTHER_FIXES)
def test_every_fix_that_sets_a_value_respects_its_setting(name, fields, flag, source, arguments, title):
    write(script(f"p.add_argument({flag})\nargs = p.parse_args()\n{source}"))
    patch, found = propose(name, f"python train.py {arguments}", **fields)[0]
    assert (found, describe(0, patch)[-1]) == (title, "")


def test_a_dropped_switch_leaves_the_command_line():
    write(script("p.add_argument('--x', action='store_true')\nset_detect_anomaly(p.parse_args().x) #1"))
    job = "python train.py --x data"
    patch, _ = propose("no_anomaly_mode", job)[0]
    assert (stage(patch, job)[0][2:], describe(0, patch)[2]) == (["data"], ["--x"])


@pytest.mark.parametrize(
    ("name", "title"),
    [("no_blocking", "set CUDA_LAUNCH_BLOCKING=0"), ("fewer_threads", "set OMP_NUM_THREADS=2")],
)
def test_an_inherited_variable_is_set_in_the_environment(monkeypatch, name, title):
    monkeypatch.setattr(os, "environ", {"CUDA_LAUNCH_BLOCKING": "1", "OMP_NUM_THREADS": "64"})
    assert propose(name)[0][1] == title


def test_a_trainer_that_reads_one_file_gets_the_key_there():
    write(script(HF) | {"run.json": '{\n  "seed": 1\n}\n'})
    call("apply", propose("more_workers", "python train.py run.json", by_trainer=True)[1][0])
    wanted = {"seed": 1, "dataloader_num_workers": 2, "dataloader_persistent_workers": True}
    assert json.loads(Path("run.json").read_text()) == wanted


YAML = """\
---
base: &base  # a: 1
  workers: 3
  url: "http://host:1/#x"
notes: |
  workers: 9
list:
- 1
- name: a b
  sizes: [4, {x: 5}, 'c, d']
- - 6
  - 7
train:
  <<: *base
  workers: &n 8
  flow: {a: 1,
    b: [2]}
'quoted key': *n
"""
TOML = 'a.b = 1 # c\ntext = """\nd = 2\n"""\n[e."f g"]\nh = {i = 3, j = [4,\n 5]}\n[[k]]\nl = \'m\'\n[[k]]\nl = 6\n'
JSON = '{"a": [1, {"b": "c:d"}, []], "e":{"f":-2}, "g": {}}'


def flatten(value, keys=()):
    if not isinstance(value, dict | list):
        return {} if "\n" in str(value) else {keys: str(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {path: text for key, item in items for path, text in flatten(item, (*keys, str(key))).items()}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("suffix", "text", "module", "function"),
    [
        ("yaml", YAML, "yaml", "safe_load"),
        ("toml", TOML, "tomllib", "loads"),
        ("json", JSON, "json", "loads"),
    ],
    ids=["yaml", "toml", "json"],
)
def test_configuration_files_are_read_as_their_own_parsers_read_them(suffix, text, module, function, newline):
    expected = flatten(getattr(pytest.importorskip(module), function)(text))
    file = SourceFile(f"a.{suffix}", text.replace("\n", newline).encode())
    scalars = read_scalars(file)
    assert {keys: scalar.text for keys, scalar in scalars.items()} == expected
    assert all(file.text[each.start : each.end].strip("'\"") == each.text for each in scalars.values())
