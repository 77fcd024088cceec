"""Changes that the user gives: diffs as git and `diff` write them and as people mangle them, and arguments."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from patcher_calls import call, describe, give, propose, stage, write

pytestmark = pytest.mark.usefixtures("inside")

OLD = (
    "import os\n\nA = 1\n\n"
    + "".join(f"x{i} = {i}\n" for i in range(12))
    + "\nDataLoader(d) #1\nprint('é')\n"
)
NEW = OLD.replace("A = 1\n", "A = 2\nB = 3\n").replace("print('é')", "print('è')")


def shell(command):
    git = "git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false"
    variables = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    result = subprocess.run(command.replace("GIT", git), shell=True, capture_output=True, env=variables)
    assert not result.stderr, result.stderr
    return result.stdout


def commit(files):
    write(files)
    shell("git init -qb main . && git add -A && GIT commit -qm a")


def give_diff(content):
    Path("fix.patch").write_bytes(content if isinstance(content, bytes) else content.encode())
    return give("patch", "fix.patch")[0]


def refusal(content):
    with pytest.raises(SystemExit) as refused:
        give_diff(content)
    return refused.value.code


def diff_of_train(command="git diff"):
    commit({"train.py": OLD})
    write({"train.py": NEW})
    diff = shell(command).decode()
    write({"train.py": OLD})
    return diff


@pytest.mark.parametrize(
    "command",
    [
        "git diff",
        "git diff --no-prefix",
        "git diff -U0",
        "git diff --color",
        "git -c diff.mnemonicPrefix=true diff",
        "GIT commit -qam 'Fix' -m '- one' && git format-patch -1 --stdout",
        "git show HEAD:train.py > train.py.orig; diff -u train.py.orig train.py",
        "git show HEAD:train.py > train.py.orig; diff -u $PWD/train.py.orig $PWD/train.py",
        "cp train.py train_fast.py; git checkout -q train.py; diff -u train.py train_fast.py",
    ],
)
def test_a_diff_from_any_tool_applies(command):
    call("apply", give_diff(diff_of_train(command)))
    assert Path("train.py").read_text() == NEW


MANGLINGS = {
    "crlf": lambda diff: diff.replace("\n", "\r\n"),
    "bom": lambda diff: diff[diff.index("--- ") :].encode("utf-8-sig"),
    "powershell": lambda diff: diff.replace("\n", "\r\n").encode("utf-16"),
    "no final newline": lambda diff: diff.rstrip("\n"),
    "shifted": lambda diff: re.sub(r"@@ -\d+", "@@ -40", diff),
    "low counts": lambda diff: re.sub(r",\d+", ",2", diff),
    "high counts": lambda diff: re.sub(r",\d+", ",50", diff) + "\n\n",
    "no numbers": lambda diff: re.sub("@@.*", "@@ ... @@", diff),
    "stripped blank lines": lambda diff: diff.replace("\n \n", "\n\n"),
    "context without its space": lambda diff: diff.replace("\n import", "\nimport").replace(
        "\n x11", "\nx11"
    ),
    "markdown": lambda diff: f"Try:\n\n```diff\n{diff}```\n\n- It is faster.\n",
    "indented": lambda diff: "".join(f"    {line}" for line in diff.splitlines(True)),
}


@pytest.mark.parametrize("name", MANGLINGS)
def test_a_mangled_diff_applies(name):
    call("apply", give_diff(MANGLINGS[name](diff_of_train())))
    assert Path("train.py").read_text() == NEW


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_the_file_keeps_its_encoding_and_line_ends(encoding):
    Path("train.py").write_text(OLD, encoding, newline="\r\n")
    Path("wanted.txt").write_text(
        "# coding: latin-1\n" * (encoding == "latin-1") + "#\n" + NEW.rstrip("\n"), encoding, newline="\r\n"
    )
    call("apply", give_diff(shell("diff -u train.py wanted.txt")))
    assert Path("train.py").read_bytes() == Path("wanted.txt").read_bytes()


@pytest.mark.parametrize("apply", [None, "git apply", "patch -sp1 <"])
def test_new_deleted_and_renamed_files(apply):
    commit(
        {"old.py": "a\n", "my é.yaml": "a: 1\n-- b\n", "moved.py": OLD, ".gitignore": "scratch\n*.patch\n"}
    )
    write({"pkg/__init__.py": "", "pkg/new.py": "b\n", "my é.yaml": "a: 2\n++ b\n", "renamed.py": NEW})
    diff = shell("rm old.py moved.py; git add -A; git diff --cached")
    wanted = shell("git write-tree; git reset -q --hard")
    patch = give_diff(diff)
    stage(patch)
    assert Path(f"scratch/run/gone{Path.cwd()}/old.py").read_bytes() == b""
    assert Path(f"scratch/run/files{Path.cwd()}/pkg/new.py").read_text() == "b\n"
    stage(0, folder="scratch/base")
    assert not Path(f"scratch/base/files{Path.cwd()}/pkg").exists() and not Path("scratch/base/gone").exists()
    if apply:
        Path("out.patch").write_text(describe(0, patch)[-1])
        shell(f"{apply} out.patch")
    else:
        call("apply", patch)
    assert shell("git add -A; git write-tree") == wanted


@pytest.mark.parametrize("command", ["git diff HEAD", "git diff HEAD --relative"])
def test_names_start_at_the_repository_or_at_the_working_folder(monkeypatch, command):
    commit({"job/train.py": OLD})
    monkeypatch.chdir("job")
    write({"train.py": NEW, "added.py": "a\n"})
    diff = shell(f"git add -A; {command}; git reset -q --hard")
    call("apply", give_diff(diff))
    assert (Path("train.py").read_text(), Path("added.py").read_text()) == (NEW, "a\n")


def test_a_diff_that_cannot_be_used_gets_one_line():
    diff = diff_of_train()
    assert refusal(diff.replace(" x11", " y11")) == "fix.patch: hunk 2 of train.py does not apply"
    assert (
        refusal(diff.replace("train", "test"))
        == "fix.patch: hunk 1 of a/test.py does not apply: there is no such file"
    )
    assert refusal(OLD).startswith("fix.patch: it is not a unified diff")
    assert refusal(b"\x7fELF\0\xff") == "fix.patch: it is binary, and not a unified diff"
    Path("a.bin").write_bytes(b"\0")
    assert (
        refusal(shell("git add a.bin; git diff --cached --binary"))
        == "fix.patch: its change to b/a.bin is binary"
    )
    write({"train.py": NEW})
    assert refusal(diff) == "fix.patch: hunk 1 of train.py is already applied"
    assert refusal("--- train.py\n+++ train.py\n@@ -1 +1,2 @@\n A = 2\n+B = 3\n").endswith("already applied")
    with pytest.raises(SystemExit, match=r"^none\.patch: No such file"):
        give("patch", "none.patch")


@pytest.mark.parametrize("name", ["../outside.py", "b/../outside.py", "{top}/outside.py", "link/outside.py"])
@pytest.mark.parametrize("is_new", [False, True])
def test_a_path_outside_the_project_is_refused(monkeypatch, name, is_new):
    name = name.format(top=Path.cwd())
    write({"job/train.py": ""} | ({} if is_new else {"outside.py": "a\n"}))
    monkeypatch.chdir("job")
    Path("link").symlink_to("..")
    hunk = "@@ -0,0 +1 @@\n+b\n" if is_new else "@@ -1 +1 @@\n-a\n+b\n"
    reason = refusal(f"--- {'/dev/null' if is_new else name}\n+++ {name}\n{hunk}")
    assert reason == f"fix.patch: {name} is outside the working folder and its repository"


def test_an_empty_diff_and_one_that_breaks_the_syntax_are_patches():
    assert describe(0, give_diff("")) == ([], [], [], "")
    stage(give_diff(diff_of_train().replace("+B = 3", "+B = (")))
    assert "B = (" in Path(f"scratch/run/files{Path.cwd()}/train.py").read_text()


def test_a_diff_combines_and_clashes_by_line():
    diff = diff_of_train()
    given, other = give_diff(diff), give_diff(diff.replace("+A = 2", "+A = 5"))
    assert call("clash", given | other).endswith(b"clash at train.py:3")
    call("apply", given | propose("persistent_workers")[0][0])
    assert Path("train.py").read_text() == NEW.replace("(d)", "(d, persistent_workers=True)")


def test_a_line_that_a_given_diff_adds_is_not_taken_for_its_neighbour():
    write({"train.py": "DataLoader(a) #1\n"})
    given = give_diff("--- train.py\n+++ train.py\n@@ -1 +1,2 @@\n+DataLoader(b)\n DataLoader(a) #1\n")
    assert propose("more_workers", base=given) == [
        (0, "its line comes from a patch that was given; apply that first")
    ]


def test_arguments_are_split_as_by_a_shell_and_appended():
    patch, title = give("arguments", """--name 'a b' --tag $HOME --tag "*" -x -1 k=v""")
    variable, variable_title = give("environment", "A=b=c d")
    assert (title, variable_title) == ("pass --name 'a b' --tag '$HOME' --tag '*' -x -1 k=v", "set 'A=b=c d'")
    words = ["--name", "a b", "--tag", "$HOME", "--tag", "*", "-x", "-1", "k=v"]
    assert stage(patch | variable, "python train.py --name c") == (
        ["python", "train.py", "--name", "c", *words],
        ["A=b=c d"],
    )


@pytest.mark.parametrize(
    ("kind", "first", "second", "place"),
    [
        ("arguments", "--lr 1 --batch_size 8", "--batch-size=16", "--batch-size"),
        ("arguments", "--lr 1 --size 8", "--size=8", None),
        ("arguments", "a.b=1 c=2", "c=3", "c"),
        ("arguments", "--set a=1", "--lr 1", None),
        ("environment", "A=1", "A=2", "A"),
        ("environment", "A=1", "B=2", None),
    ],
)
def test_two_values_for_one_setting_clash(kind, first, second, place):
    clash = call("clash", give(kind, first)[0] | give(kind, second)[0]).decode()
    assert clash.endswith(f"clash at {place}") if place else not clash


@pytest.mark.parametrize(
    ("kind", "text", "reason"),
    [
        ("arguments", "--a 'b", "--try --a 'b: no closing quotation"),
        ("environment", "A", "--env takes NAME=VALUE, not 'A'"),
        ("environment", "=1", "--env takes NAME=VALUE, not '=1'"),
    ],
)
def test_a_malformed_option_gets_one_line(kind, text, reason):
    with pytest.raises(SystemExit) as refused:
        give(kind, text)
    assert refused.value.code == reason
