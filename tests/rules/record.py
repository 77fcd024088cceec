"""Makes the recordings that tests/rules judges, on a machine that does nothing else, and writes their expected findings.

record.py scripts/slow-dataset zoo/first/heartbeat_gan    records these, new or again
record.py                                                 only rewrites expected/ from the kept recordings
"""

import argparse
import io
import json
import tarfile
import tempfile
from pathlib import Path

import cases
import hotstep
import recordings
import rule_scripts
import support

# hotstep reads none of these, and they are a third of a compressed window.
UNREAD_ARGUMENTS = (
    "Ev Idx",
    "External id",
    "Input Strides",
    "Record function id",
    "Total Reserved",
    "finished",
)
# Cases of the zoo whose steps have so many operators that a window of one step is kept.
ONE_STEP_CASES = {
    "first/heartbeat_vae", "first/pos_window_tagger", "first/soil_type_deep_mlp", "second/airfoil_surrogate_drops",
    "second/expression_denoiser_accum", "second/peptide_token_budget", "second/sensor_staged_finetune",
    "second/session_rec_two_tower", "second/topic_autoencoder",
}  # fmt: skip


def trimmed_window(text):
    """Without UNREAD_ARGUMENTS, and with times rounded to 0.1 us. Rounding both ends of an event keeps its nesting."""
    trace = json.loads(text)
    for event in trace["traceEvents"]:
        for key in UNREAD_ARGUMENTS:
            event.get("args", {}).pop(key, None)
        start = event["ts"]
        event["ts"] = round(start, 1)
        if "dur" in event:
            event["dur"] = round(round(start + event["dur"], 1) - event["ts"], 1)
    kept = {key: value for key, value in trace.items() if key not in ("traceName", "trace_id", "host_name")}
    return json.dumps(kept, separators=(",", ":")).encode()


def pack(stem, run):
    path = Path(f"{stem}{recordings.SUFFIX}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:xz", preset=6) as archive:
        for file in sorted(set(run.iterdir()) - {run / "report.html"}):
            content = trimmed_window(file.read_bytes()) if file.suffix == ".json" else file.read_bytes()
            member = tarfile.TarInfo(file.name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def record_script(name, work):
    script, folder = rule_scripts.BY_NAME[name], work / "scripts" / name
    folder.mkdir(parents=True)
    (folder / "script.py").write_text(script.source)
    window = ["--window", script.window] if script.window else []
    support.hotstep("run", "-o", "run", *window, "script.py", cwd=folder, env={"OMP_NUM_THREADS": "1"})
    return folder / "run"


def record_zoo_case(name, work):
    (case,) = [case for case in cases.all_cases() if case.name == name.removesuffix("-fixed")]
    script = case.script(work, name.endswith("-fixed"))
    window = ["--window", "3:1"] if case.name in ONE_STEP_CASES else []
    script.run([support.EXECUTABLE, "run", "-o", "run", *window, "--"])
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
            pack(recordings.RECORDINGS / name, record(case, work))
        for name in names or recordings.names():
            write_expected(name, work / "unpacked")


if __name__ == "__main__":
    main()
