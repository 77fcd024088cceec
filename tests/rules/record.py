"""Makes the recordings that tests/rules judges, on a machine that does nothing else, and writes their expected findings.

record.py scripts/slow-dataset zoo/first/heartbeat_gan    records these, new or again
record.py                                                 only rewrites expected/ from the kept recordings
"""

import argparse
import contextlib
import io
import json
import multiprocessing
import os
import runpy
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import cases
import hotstep
import recordings
import rule_scripts

# hotstep reads none of these, and they are a third of a compressed window.
UNREAD_ARGUMENTS = ("Ev Idx", "External id", "Record function id", "Total Reserved", "finished")


def trimmed_window(text):
    trace = json.loads(text)
    for event in trace["traceEvents"]:
        for key in UNREAD_ARGUMENTS:
            event.get("args", {}).pop(key, None)
    kept = {key: value for key, value in trace.items() if key not in ("traceName", "trace_id", "host_name")}
    return json.dumps(kept, separators=(",", ":")).encode()


def pack(name, run):
    path = recordings.RECORDINGS / f"{name}{recordings.SUFFIX}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:xz", preset=9) as archive:
        for file in sorted(set(run.iterdir()) - {run / "report.html"}):
            content = trimmed_window(file.read_bytes()) if file.suffix == ".json" else file.read_bytes()
            member = tarfile.TarInfo(file.name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def profile_script(folder):
    os.chdir(folder)
    # profile() records into a temporary folder, which it would delete.
    keep = mock.patch("tempfile.TemporaryDirectory", return_value=contextlib.nullcontext(str(folder / "run")))
    with keep, hotstep.profile():
        runpy.run_path(str(folder / "script.py"), run_name="__main__")


def record_script(name, work):
    """Runs in a forked process, so that one script's settings and leaks do not reach the next."""
    import torch

    torch.set_num_threads(1)
    torch.optim.SGD([torch.ones(1)], lr=0)  # The first optimizer imports for seconds.
    folder = work / "scripts" / name
    (folder / "run").mkdir(parents=True)
    (folder / "script.py").write_text(rule_scripts.BY_NAME[name].source)
    process = multiprocessing.get_context("fork").Process(target=profile_script, args=[folder])
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{name} ended with status {process.exitcode}")
    return folder / "run"


def record_zoo_case(name, work):
    (case,) = [case for case in cases.all_cases() if case.name == name.removesuffix("-fixed")]
    script = case.script(work, name.endswith("-fixed"))
    script.findings()
    return script.folder / "run"


def write_expected(name, work):
    path = recordings.EXPECTED / f"{name}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(recordings.describe(hotstep.load(recordings.unpack(name, work / name)).findings))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    names = parser.parse_args().names
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for name in names:
            group, case = name.split("/", 1)
            record = {"scripts": record_script, "zoo": record_zoo_case}[group]
            pack(name, record(case, work))
        for name in names or recordings.names():
            write_expected(name, work / "unpacked")


if __name__ == "__main__":
    main()
