"""Lines that can be told by their text: those that set something up, and comments that silence a rule."""

from __future__ import annotations

import re
import tokenize
from collections.abc import Iterator

# The rules ask for these by name.
_TOPICS = {
    "double": r"\.double\(\)|\btorch\.(?:float64|double|DoubleTensor)\b",
    "numpy": r"\b(?:from_numpy\(|(?:as_tensor|tensor)\(np\.)(?!.*(?:float32|\.float\(\)|dtype=))",
    "init": r"\binit\.\w+_\(|\bweight(?:\.data)?\.(?:normal|uniform|fill|mul)_\(",
    "rate": r"""\[["']lr["']\] *[*/+]?=[^=]|\blr_scheduler\.\w+\(|\b[A-Z]\w+LR\(""",
    "clip": r"\bclip_grad_(?:norm|value)_\(",
    "root": r"(?<!math)(?<!np)\.r?sqrt\((?!.*(?:eps|clamp|1e-))",
    "zero_grad": r"\.zero_grad\(",
    "cudnn": r"\bcudnn\.(?:benchmark|enabled|deterministic) *=[^=]|\bcudnn\.flags\(",
    "tf32": r"\b(?:allow_tf32|fp32_precision) *=[^=]|\bset_float32_matmul_precision\(",
    "blocking": r"""["']CUDA_LAUNCH_BLOCKING["']""",
    "threads": r"""["'](?:OMP|MKL)_NUM_THREADS["']""",
    "device": r"""\b(?:device|DEVICE)\b[^=\n]*= *(?:torch\.device\()?["']cpu["']""",
    "ddp": r"\b(?:DDP|DistributedDataParallel)\(",
    "TrainingArguments": r"\b\w*TrainingArguments\(|\b(?:SFT|DPO|GRPO)Config\(",
    "dataloader_num_workers": r"\bdataloader_num_workers *=[^=]",
    "dataloader_pin_memory": r"\bdataloader_pin_memory *=[^=]",
    "per_device_train_batch_size": r"\bper_device_train_batch_size *=[^=]",
    "optim": r"""\boptim *= *["']""",
    "save_steps": r"\bsave_steps *=[^=]|\bevery_n_train_steps *=[^=]",
    "shard": r"\[[^\]]*\b(?:rank|RANK)\b[^\]]*\]|\bDistributedSampler\(",
    "trim": r"\bcat\(.*\)\[[^\]]*:|(?<![\w.])(?P<kept>[\w.]+) *= *(?P=kept)\[[^\]]*:",
    "gc": r"\bgc\.set_threshold\(",
    "detect_anomaly": r"\bdetect_anomaly *= *True",
}
_MENTION = re.compile("|".join(f"(?P<{topic}>{pattern})" for topic, pattern in _TOPICS.items()))
_IGNORE = re.compile(r"#\s*hotstep:\s*ignore\b(?:\s*\[([^\]]*)\])?")


def topics(lines: list[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        for match in _MENTION.finditer(line.partition("#")[0]):
            yield number, match.lastgroup or ""


def ignores(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Each (first line, last line, rule); an empty rule is all. A comment holds for the statement that it is
    in, or else for the next; of a compound statement, for its head."""
    first, rules = 0, list[str]()
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type == tokenize.COMMENT:
            if match := _IGNORE.search(token.string):
                rules += [rule.strip() for rule in (match[1] or "").split(",")]
        elif token.type == tokenize.NEWLINE:
            yield from ((first, token.start[0], rule) for rule in rules)
            first, rules = 0, []
        elif token.string.strip():
            first = first or token.start[0]
