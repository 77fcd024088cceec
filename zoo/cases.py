"""The zoo's scripts: their labels, their mended twins, and how each is run. docs/accuracy.md gives the
method."""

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
HALVES = ("first", "second")
_LABEL = re.compile(r" *# fault: ([\w-]+)")


def _head(tree, line):
    """The lines of the innermost statement at `line`; of a compound one, of its head."""
    around = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt)
        and min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
        <= line
        <= node.end_lineno
    ]
    if not around:
        return None
    node = min(around, key=lambda each: each.end_lineno - each.lineno)
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, max(line + 1, node.body[0].lineno) if hasattr(node, "body") else node.end_lineno + 1)


@dataclass
class Script:
    """A copy of one script, or of its twin, without its labels."""

    folder: Path
    entry: str
    rule: str | None = None
    lines: set = field(
        default_factory=set
    )  # Each (file, line) that may be pointed at; (None, None) if there is none.
    needs: dict = field(default_factory=dict)

    def run(self, before):
        job = [BIN / "python", self.entry]
        if "ranks" in self.needs:
            job = [BIN / "torchrun", "--standalone", "--nproc-per-node", self.needs["ranks"], self.entry]
        with contextlib.ExitStack() as stack:
            moves = [
                stack.enter_context(getattr(limits, name)(float(value)))
                for name, value in self.needs.items()
                if name != "ranks"
            ]
            return subprocess.run(
                [*before, *job],
                cwd=self.folder,
                env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
                preexec_fn=lambda: [move() for move in moves],
                capture_output=True,
                text=True,
                timeout=300,
            )

    def findings(self):
        """A run that is there already is read again."""
        if not (self.folder / "run").exists():
            done = self.run([BIN / "hotstep", "run", "-o", "run", "--"])
            if done.returncode and self.rule != "memory-pressure":
                print(
                    f"{self.folder} ended with status {done.returncode}:\n{done.stderr[-2000:]}",
                    file=sys.stderr,
                )
        words = [BIN / "hotstep", "report", "--format", "json", self.folder / "run"]
        return json.loads(subprocess.check_output(words))["findings"]

    def seconds(self):
        """What it says its training took, without hotstep."""
        return float(re.findall(r"trained in ([\d.]+) s", self.run([]).stdout)[-1])


@dataclass
class Case:
    source: Path

    @property
    def name(self):
        return f"{self.source.parent.name}/{self.source.stem}"

    @property
    def is_faulty(self):
        return self.source.with_suffix(".diff").exists()

    def script(self, work, mended=False):
        base = Path(work, self.name + "-mended" * mended)
        if self.source.is_dir():
            script = Script(
                shutil.copytree(self.source, base / self.source.name, dirs_exist_ok=True), "train.py"
            )
        else:
            base.mkdir(parents=True, exist_ok=True)
            script = Script(base, Path(shutil.copy(self.source, base)).name)
        if mended:
            subprocess.run(
                ["patch", "-s", "-p1", "-i", self.source.with_suffix(".diff").resolve()], cwd=base, check=True
            )
        for path in script.folder.rglob("*.py"):
            text = path.read_text()
            script.needs |= dict(re.findall(r"^# zoo: (\w+)=([\d.]+)", text, re.MULTILINE))
            for number, line in enumerate(text.splitlines(), 1):
                if (label := _LABEL.search(line)) and not mended:
                    script.rule, head = label[1], _head(ast.parse(text), number)
                    script.lines |= (
                        {(str(path.relative_to(script.folder)), each) for each in head}
                        if head
                        else {(None, None)}
                    )
            path.write_text(_LABEL.sub("", text))
        return script


def all_cases():
    paths = sorted(path for half in HALVES for path in (ZOO / half).iterdir())
    return [Case(path) for path in paths if path.suffix == ".py" or (path / "train.py").exists()]
