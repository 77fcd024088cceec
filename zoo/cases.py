"""The zoo's scripts, and how each is copied and run. docs/accuracy.md gives the method.

A faulty script marks its fault with `# fault: RULE`, and has a .diff beside it that fixes the fault. The
fixed script is called its twin. `# zoo: NAME=VALUE` asks for ranks, for devices, or for a limit of
limits.py. The scripts in gpu/ need torch's CUDA build, and a real or simulated GPU.
"""

import ast
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import limits

ZOO = Path(__file__).parent
BIN = Path(sys.executable).parent
HOTSTEP = os.environ.get("HOTSTEP_EXECUTABLE") or BIN / "hotstep"
HALVES = ("first", "second")
GPU = "gpu"
# One case for each rule that needs a GPU.
GPU_RULE_CASES = (
    "video_clip_classifier", "caption_tagger", "galaxy_morphology", "climate_emulator", "tabular_resnet",
    "digits_autoencoder",
)  # fmt: skip
_LABEL = re.compile(r" *# fault: ([\w-]+)")


def _first_line(statement):
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _statement_lines(tree, line):
    """Returns the lines of the innermost statement at `line`, without its body if it has one; or None."""
    enclosing = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt) and _first_line(node) <= line <= node.end_lineno
    ]
    if not enclosing:
        return None
    node = min(enclosing, key=lambda each: each.end_lineno - each.lineno)
    end = max(line + 1, node.body[0].lineno) if hasattr(node, "body") else node.end_lineno + 1
    return range(_first_line(node), end)


@dataclass
class Script:
    """A copy of one script, or of its twin, without its labels."""

    folder: Path
    entry: str  # The file to run.
    rule: str | None = None  # The labelled fault.
    # Each (file, line) that a finding may point at; (None, None) if the fault has no line.
    lines: set = field(default_factory=set)
    needs: dict = field(default_factory=dict)  # From the `# zoo:` comments.
    on_gpu: bool = False

    @property
    def gpus(self):
        return int(self.needs.get("ranks") or self.needs.get("devices") or 1) * self.on_gpu

    def run(self, before):
        """Runs the script within its limits, with the command prefix `before`."""
        job = [os.environ.get("PYTHON_EXEC", sys.executable), self.entry]
        if "ranks" in self.needs:
            job[1:1] = [
                "-m",
                "torch.distributed.run",
                "--standalone",
                "--nproc-per-node",
                self.needs["ranks"],
            ]
        devices = {"CUDA_VISIBLE_DEVICES": ""}
        if self.on_gpu:
            (self.folder / "machine").unlink(missing_ok=True)
            devices = {"SIMULATED_GPU_STATE": str(self.folder.resolve() / "machine")}
        with contextlib.ExitStack() as stack:
            cgroup_joins = [
                stack.enter_context(getattr(limits, name)(float(value)))
                for name, value in self.needs.items()
                if name not in ("ranks", "devices")
            ]
            return subprocess.run(
                [*before, *job],
                cwd=self.folder,
                env=os.environ | devices,
                preexec_fn=lambda: [join() for join in cgroup_joins],
                capture_output=True,
                text=True,
                timeout=300,
            )

    def findings(self):
        """Records the script, unless its folder already holds a run, and returns the run's findings."""
        if not (self.folder / "run").exists():
            done = self.run([HOTSTEP, "run", "-o", "run", "--"])
            if done.returncode and self.rule != "memory-pressure":
                print(
                    f"{self.folder} ended with status {done.returncode}:\n{done.stderr[-2000:]}",
                    file=sys.stderr,
                )
        command = [HOTSTEP, "report", "--format", "json", self.folder / "run"]
        if self.on_gpu and os.environ["HOTSTEP_GPU"] == "simulated":  # Its gradients are all zero.
            command += ["--ignore", "vanishing-gradient"]
        return json.loads(subprocess.check_output(command))["findings"]

    def seconds(self):
        """Runs the script without hotstep, and returns the training time that it prints."""
        return float(re.findall(r"trained in ([\d.]+) s", self.run([]).stdout)[-1])


def _read_labels(script, file, text):
    """Sets the script's `rule`, and adds to its `lines`, from the labels in one of its files."""
    for number, line in enumerate(text.splitlines(), 1):
        if label := _LABEL.search(line):
            script.rule = label[1]
            lines = _statement_lines(ast.parse(text), number)
            script.lines |= {(file, each) for each in lines} if lines else {(None, None)}


@dataclass
class Case:
    """One entry of the zoo: a script, or a folder with a train.py."""

    source: Path

    @property
    def name(self):
        return f"{self.source.parent.name}/{self.source.stem}"

    @property
    def is_faulty(self):
        return self.source.with_suffix(".diff").exists()

    def script(self, work, fixed=False):
        """Copies the case under `work`, with or without its fix, and removes the labels from the copy."""
        base = Path(work, self.name + "-fixed" * fixed)
        if self.source.is_dir():
            script = Script(
                shutil.copytree(self.source, base / self.source.name, dirs_exist_ok=True), "train.py"
            )
        else:
            base.mkdir(parents=True, exist_ok=True)
            script = Script(base, Path(shutil.copy(self.source, base)).name)
        script.on_gpu = self.source.parent.name == GPU
        if fixed:
            subprocess.run(
                ["patch", "-s", "-p1", "-i", self.source.with_suffix(".diff").resolve()], cwd=base, check=True
            )
        for path in script.folder.rglob("*.py"):
            text = path.read_text()
            script.needs |= dict(re.findall(r"^# zoo: (\w+)=([\d.]+)", text, re.MULTILINE))
            if not fixed:
                _read_labels(script, str(path.relative_to(script.folder)), text)
            path.write_text(_LABEL.sub("", text))
        return script


def all_cases(folders=HALVES):
    paths = sorted(path for folder in folders for path in (ZOO / folder).iterdir())
    return [Case(path) for path in paths if path.suffix == ".py" or (path / "train.py").exists()]
