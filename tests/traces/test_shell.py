"""Help, mistyped words, completion, and awkward surroundings."""

import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from support import EXECUTABLE, FIXTURES, environment, hotstep, refusal

TRACE = FIXTURES / "traces" / "gpu.json"


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  hotstep (\w+)", hotstep("--help").stdout, re.MULTILINE)
    assert commands == re.findall(r"\w+", refusal("?").partition("choose")[2].replace(" or ", " "))
    for command in commands:
        assert f"hotstep {command}" in hotstep(command, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["reprot"], "report"),
        (["rnu"], "run"),
        (["train.py"], "`hotstep run train.py`"),
        (["top", TRACE, "--sort", "self_cpu"], "self_cpu_us"),
        (["top", TRACE, "--by", "modules"], "module"),
        (["top", TRACE, "--limt=3"], "--limit"),
        (["report", TRACE, "--format", "JSON"], "json"),
        (["explain", "tiny_batches"], "tiny-batch"),
        (["explain", "no-grad"], "missing-no-grad"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(words, meant):
    assert f"did you mean {meant}?" in refusal(*words)


def test_a_far_word_gets_none():
    assert "did you mean" not in refusal("frobnicate") + refusal("x" * 999)


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("ex", "export explain"),
        ("prove --a", "--apply"),
        ("report --format ''", "text json sarif lines html"),
        ("top --by f", "function"),
        ("top --sort self_c", "self_cpu_us self_cpu_bytes"),
        ("export --to s", "svg speedscope"),
        ("learn run --is he", "healthy"),
        ("explain tin", "tiny-batch"),
        ("report some", ""),
    ],
)
def test_completion(line, offers):
    script = f"""eval "$(hotstep completion bash)"; COMP_WORDS=(hotstep {line}); COMP_CWORD={len(shlex.split(line))}
        _hotstep; echo "${{COMPREPLY[@]}}" """
    env = environment(PATH=f"{Path(EXECUTABLE).parent}:{os.environ['PATH']}")
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True).strip() == offers


@pytest.mark.parametrize("words", [["report", TRACE], ["export", TRACE, "--to", "chrome"], ["explain"]])
def test_a_closed_pipe_ends_it_without_a_word(words):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([EXECUTABLE, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")
