"""The kept recordings. Each is a run folder in recordings/NAME.tar.xz, with its findings in expected/NAME.txt."""

import tarfile
from pathlib import Path

RECORDINGS = Path(__file__).with_name("recordings")
EXPECTED = Path(__file__).with_name("expected")
SUFFIX = ".tar.xz"


def names(group=""):
    """Such as scripts/slow-dataset or zoo/first/heartbeat_gan."""
    paths = (RECORDINGS / group).rglob(f"*{SUFFIX}")
    return sorted(str(path.relative_to(RECORDINGS)).removesuffix(SUFFIX) for path in paths)


def unpack(name, folder):
    folder.mkdir(parents=True)
    with tarfile.open(RECORDINGS / f"{name}{SUFFIX}") as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def describe(findings):
    """The text of an expected file."""
    lines = []
    for finding in findings:
        location = f" at {finding.file}:{finding.line}" if finding.file else ""
        saving = f", saves {finding.saving:.0%}" if finding.saving else ""
        lines += [f"{finding.severity} {finding.rule}{location}{saving}", f"    {finding.message}"]
        lines += [f"    {related.file}:{related.line}: {related.role}" for related in finding.related]
    return "\n".join(lines or ["no findings"]) + "\n"
