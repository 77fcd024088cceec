"""An archive is refused by name, and a folder's other files get a warning."""

import gzip
import io
import json
import os
import tarfile
import zipfile

import pytest

from support import hotstep, note, refusal, report, span, top, trace_text


def trace(rank):
    events = [note("ProfilerStep#1", 1000, 90), span("aten::mm", 1010, 5)]
    return trace_text(events, distributedInfo={"rank": rank}).encode()


def tar(format=tarfile.PAX_FORMAT, pack=bytes, prefix="rank"):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=format) as archive:
        for rank in 0, 1:
            info = tarfile.TarInfo(f"{prefix}{rank}.json")
            info.size = len(content := pack(trace(rank)))
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def stored_zip():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for rank in 0, 1:
            archive.writestr(f"rank{rank}.json", trace(rank))
    return data.getvalue()


ARCHIVES = {
    "pax.tar": tar(),
    "gnu.tar": tar(tarfile.GNU_FORMAT),
    "braces.tar": tar(tarfile.USTAR_FORMAT, prefix="[{"),
    "a.tar.gz": gzip.compress(tar()),
    "of_gz.tgz": gzip.compress(tar(pack=gzip.compress)),
    "stored.zip": stored_zip(),
    "misnamed.json": tar(),
}


@pytest.fixture
def folder(tmp_path):
    for rank in 0, 1:
        (tmp_path / f"rank{rank}.json").write_bytes(trace(rank))
    return tmp_path


@pytest.mark.parametrize("name", ARCHIVES)
def test_an_archive_is_never_read_in_part(tmp_path, name):
    (tmp_path / name).write_bytes(ARCHIVES[name])
    line = refusal("report", tmp_path / name)
    assert name in line and "unpack it" in line
    assert "unpack it" in refusal("top", "-", input=ARCHIVES[name])


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("backup.tar.gz", lambda path: path.write_bytes(ARCHIVES["a.tar.gz"]), "tar archive"),
        ("ALL.ZIP", lambda path: path.write_bytes(stored_zip()), "zip archive"),
        ("rank2.json.zst", lambda path: path.write_bytes(b"\x28\xb5\x2f\xfd" + trace(2)), "zstd"),
        ("rank2.json.tmp", lambda path: path.write_bytes(trace(2)), "only files named"),
        ("latest.json", lambda path: path.symlink_to("gone.json"), "link to nothing"),
        ("loop.json", lambda path: path.symlink_to(path.name), "symbolic links"),
        ("pipe.json", os.mkfifo, "not a regular file"),
        ("older.json", os.mkdir, "folder"),
    ],
)
def test_a_stray_in_a_folder_is_skipped_with_a_warning(folder, name, make, words):
    make(folder / name)
    answer = report(folder)
    (warning,) = answer["warnings"]
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1] and name in warning and words in warning


def test_many_strays_share_a_warning(folder):
    for number in range(10):
        (folder / f"notes{number}.txt").touch()
    (warning,) = report(folder)["warnings"]
    assert "notes0.txt" in warning and "and 6 more" in warning


def test_names_match_in_any_letter_case(folder):
    (folder / "RANK2.JSON.GZ").write_bytes(gzip.compress(trace(2)))
    (folder / "Rank3.Json").write_bytes(trace(3))
    answer = report(folder)
    assert [rank["rank"] for rank in answer["ranks"]] == [0, 1, 2, 3] and answer["warnings"] == []


def test_frames_of_any_depth_keep_their_own_time(write_trace):
    count = 3000
    path = write_trace(
        [span(f"f.py({n}): f{n}", 1 + n, 2 * (count - n), "python_function") for n in range(count)]
    )
    rows = top(path, "--by", "function")
    assert len(rows) == count and {row["self_cpu_us"] for row in rows} == {2}
    assert max(row["cpu_us"] for row in rows) == 2 * count
    assert json.loads(hotstep("report", path, "--format", "json").stdout)["ranks"]
