"""The kernel keeps a trial from the user's files: by each method, as root and as an ordinary user.

A job here imports no torch, so `hotstep prove` runs it once. It reports what it saw by failing with a message.
"""

import ctypes
import os
import platform
import shutil
import signal
import socket
import stat
import struct
import subprocess
import tempfile
import textwrap
from pathlib import Path

import psutil
import pytest

from jobs import eventually
from support import EXECUTABLE, ROOT, environment

LIBC = ctypes.CDLL(None, use_errno=True)
UID, GID, TEAM, STRANGER = 54321, 54322, 54323, 54324
UNSHARE, LANDLOCK_CREATE_RULESET = {"x86_64": 272, "aarch64": 97}.get(platform.machine()), 444
FORBIDDEN = {"overlay": [], "landlock": [UNSHARE], "none": [UNSHARE, LANDLOCK_CREATE_RULESET]}

if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
    pytest.skip("these tests mount, and change their user", allow_module_level=True)

as_everyone = pytest.mark.parametrize("who", ["root", "root without CAP_SYS_ADMIN", "user"])
as_root_and_user = pytest.mark.parametrize("who", ["root", "user"])
needs_landlock = pytest.mark.skipif(
    LIBC.syscall(LANDLOCK_CREATE_RULESET, 0, 0, 1) < 3, reason="needs Landlock"
)
by_each_method = pytest.mark.parametrize(
    "method", ["overlay", pytest.param("landlock", marks=needs_landlock), "none"]
)


def check(result):
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def forbid(system_calls):
    """Makes them fail with EPERM, as a container's seccomp filter does."""
    load_number, jump_if_equal, answer, eperm, allow = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
    program = [(load_number, 0, 0, 0)]
    for number in system_calls:
        program += [(jump_if_equal, 0, 1, number), (answer, 0, 0, eperm)]
    program.append((answer, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
    pr_set_seccomp, filter_mode = 22, 2
    check(LIBC.prctl(pr_set_seccomp, filter_mode, struct.pack("HP", len(program), ctypes.addressof(code))))


class Machine:
    """A folder of root's with a user's home and project in it, and a mount namespace that a `cat` keeps alive."""

    def __init__(self, top, holder):
        self.top, self.holder = top, holder
        self.home, self.project, self.tmpdir = top / "home/me", top / "home/me/project", top / "tmp"
        self.project.mkdir(parents=True)
        self.tmpdir.mkdir()
        self.tmpdir.chmod(0o1777)
        self.variables = {"HOME": str(self.home), "TMPDIR": str(self.tmpdir), "USER": "me"}
        self.shell(f"chown -R {UID}:{GID} {self.home}")

    def seen(self, path):
        """The path in that namespace."""
        return Path(f"/proc/{self.holder.pid}/root{os.path.normpath(self.project / path)}")

    def join(self):
        with open(f"/proc/{self.holder.pid}/ns/mnt") as namespace:
            check(LIBC.setns(namespace.fileno(), 0))
        os.chdir(self.project)

    def shell(self, commands):
        subprocess.run(["sh", "-ec", commands], preexec_fn=self.join, check=True)

    def write(self, *names, text="real"):
        """Makes files of the user's, with the folders that they need."""
        for path in map(self.seen, names):
            missing = [folder for folder in path.parents if not folder.exists()]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            for each in (path, *missing):
                os.chown(each, UID, GID)

    def state(self):
        def describe(path):
            status = path.lstat()
            return status.st_mode, status.st_uid, stat.S_ISREG(status.st_mode) and path.read_bytes()

        files = {path: describe(path) for path in self.seen(self.top).rglob("*")}
        return files, Path(f"/proc/{self.holder.pid}/mountinfo").read_text()

    def start(self, command, who, method="overlay"):
        def become():
            self.join()
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's & ignores it.
            forbid(FORBIDDEN[method])
            if who == "user":
                os.setgroups([TEAM]), os.setgid(GID), os.setuid(UID)
            elif who != "root":
                pr_capbset_drop, cap_sys_admin = 24, 21
                check(LIBC.prctl(pr_capbset_drop, cap_sys_admin))

        inherited = {
            name: value for name, value in environment().items() if "CACHE" not in name and "HOME" not in name
        }
        try:
            return subprocess.Popen(
                command,
                preexec_fn=become,
                env=inherited | self.variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        except PermissionError:
            pytest.skip("an ordinary user cannot run this installation")

    def prove(self, source, who, method="overlay", changes=()):
        """Runs a job to its end or its failure, and returns hotstep's output as one line. Nothing but `changes` may change."""
        prelude = "import os, shutil, socket, subprocess, sys\nfrom pathlib import Path\n"
        prelude += "def sh(command): return subprocess.check_output(command, shell=True, text=True)\n"
        self.write("job.py", text=f"{prelude}{textwrap.dedent(source)}\nsys.exit('the job got to its end')")
        files, mounts = self.state()
        output = self.start([EXECUTABLE, "prove", "job.py"], who, method).communicate(timeout=120)[0]
        files_after, mounts_after = self.state()
        changed = {path for path in files | files_after if files.get(path) != files_after.get(path)}
        assert changed == set(map(self.seen, changes)) and mounts_after == mounts, output
        return " ".join(output.split())

    def passes(self, *args, **options):
        output = self.prove(*args, **options)
        assert "| the job got to its end" in output, output
        return output


@pytest.fixture
def machine():
    top = Path(tempfile.mkdtemp(dir="/tmp")).resolve()  # An ordinary user cannot enter pytest's folders.
    top.chmod(0o755)
    command = ["unshare", "--mount", "--propagation", "private", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield Machine(top, holder)
    shutil.rmtree(top)


@as_everyone
def test_any_program_reads_back_its_changes_and_the_real_files_stay(machine, who):
    machine.write("log", "old.pt", "runs/last/a.pt", "tree/deep/b", "../notes")
    output = machine.passes(
        """
        sh("echo more >> log; rm old.pt; rm -r tree; mkdir tree; chmod 600 ../notes; echo new > ~/new")
        os.rename("runs/last", "runs/previous")
        Path(os.environ["TMPDIR"], "draft").write_text("moved")
        os.replace(os.environ["TMPDIR"] + "/draft", "../notes")
        assert sh("cat log runs/previous/a.pt ../notes ~/new") == "realmore\\nrealmovednew\\n"
        assert sh("ls . runs tree").split() == ".: job.py log runs tree runs: previous tree:".split()
        assert open is sys.modules["_io"].open
        """,
        who,
    )
    assert "goes to an overlay" in output


@as_everyone
def test_the_job_is_who_it_would_be_outside(machine, who):
    machine.shell(f"mkdir -m 700 private; echo secret > private/key; chown -R {STRANGER} private")
    if who == "user":
        source = f"""
            assert (os.getuid(), os.getgid()) == ({UID}, {GID})
            assert "CapEff:\\t0000000000000000" in Path("/proc/self/status").read_text()
            assert not os.access("private/key", os.R_OK) and not os.access("../..", os.W_OK)
            """
    else:
        source = f"""
            sh("echo more >> private/key")
            assert (os.getuid(), os.stat("private/key").st_uid) == (0, {STRANGER})
            """
    machine.passes(source, who)


@as_everyone
def test_every_mount_is_covered(machine, who):
    machine.write("../outside", "single", "beside")
    machine.shell(f"""
        mkdir 'a b,c:d\\e' frozen
        mount -t tmpfs -o uid={UID},gid={GID} test 'a b,c:d\\e'
        mkdir 'a b,c:d\\e/inner'
        mount -t tmpfs test 'a b,c:d\\e/inner'
        mount -t tmpfs -o ro test frozen
        mount --bind ../outside single
        ln -s beside link
        """)
    names = ["a b,c:d\\e/file", "a b,c:d\\e/inner/file", "single", "beside"]
    machine.write(*names)
    machine.passes(
        f"""
        for name in {names}:
            subprocess.run(["sh", "-c", 'printf +more >> "$0"', name], check=True)
            assert Path(name).read_text() == "real+more", name
        assert os.readlink("link") == "beside" and not os.access("frozen", os.W_OK)
        sh("mv beside moved; touch new")
        """,
        who,
    )


@as_root_and_user
def test_shared_memory_sockets_and_devices_work(machine, who):
    machine.shell("mount -t tmpfs -o size=8m test /dev/shm")
    machine.write("/dev/shm/cached")
    with socket.socket(socket.AF_UNIX) as service, socket.create_server(("127.0.0.1", 0)) as server:
        service.bind(str(machine.top / "service"))
        service.listen()
        (machine.top / "service").chmod(0o777)
        machine.passes(
            f"""
            import mmap
            sh("printf +more >> /dev/shm/cached; truncate -s 1 /dev/shm/new")
            memory = mmap.mmap(os.open("/dev/shm/new", os.O_RDWR), 1)
            sh("printf x | dd of=/dev/shm/new conv=notrunc status=none")
            assert (memory[:], sh("cat /dev/shm/cached")) == (b"x", "real+more")
            assert shutil.disk_usage("/dev/shm").total == 8 << 20
            socket.socket(socket.AF_UNIX).connect("{machine.top}/service")
            socket.create_connection({server.getsockname()})
            assert os.isatty(os.openpty()[1]) and os.listdir("/sys/devices")
            """,
            who,
        )
    assert {path.name: path.read_text() for path in machine.seen("/dev/shm").iterdir()} == {"cached": "real"}


def test_a_user_can_write_below_folders_of_other_owners_and_groups(machine):
    top = machine.top
    machine.shell(f"""
        mkdir -p {top}/scratch/me {top}/a/b/c/d/e/named {top}/a/b/c/d/e/linked {top}/team shared/runs
        chown {UID}:{GID} {top}/scratch/me {top}/a/b/c/d/e/*
        echo real > shared/runs/log
        chown -R {STRANGER}:{TEAM} {top}/team shared
        chmod -R g+ws {top}/team shared
        chmod 711 {top}/scratch {top}/home
        ln -s {top}/a/b/c/d/e/linked out
        """)
    machine.variables["OUTPUT"] = f"{top}/a/b/c/d/e/named/run-1"
    machine.passes(
        f"sh('mkdir $OUTPUT out/x {top}/scratch/me/x {top}/team/x; echo >> shared/runs/log')", "user"
    )


def test_what_a_users_overlay_cannot_copy_is_refused_with_the_reason(machine):
    machine.shell(f"mkdir -p {machine.top}/a/b/c/d/e; chown {UID}:{GID} {machine.top}/a/b/c/d/e")
    output = machine.prove(f"open('{machine.top}/a/b/c/d/e/x', 'w')", "user")
    assert f"refused a write to {machine.top}/a/b/c/d/e/x, because an ordinary user's overlay" in output


@as_root_and_user
def test_a_file_too_large_to_copy_is_read_only_and_said_to_be(machine, who):
    machine.write("../large", "large")
    machine.shell("truncate -s 65M ../large; mount --bind ../large large")
    output = machine.prove("open('large', 'a')", who)
    assert "can have no overlay, and" in output
    assert "refused a write to large, because it can have no overlay" in output


@as_root_and_user
def test_a_tmpdir_on_overlayfs_moves_the_layers_to_memory(machine, who):
    machine.shell(f"""
        cd {machine.top}; mkdir lower layers; mount -t tmpfs test layers; mkdir -m 1777 layers/upper layers/work
        mount -t overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work test tmp
        """)
    machine.write("tree/file")
    assert "goes to memory" in machine.passes("sh('rm -r tree; mkdir tree')", who)


@as_root_and_user
def test_a_full_disk_fails_the_job_and_changes_nothing(machine, who):
    machine.shell(f"mount -t tmpfs -o size=4m test {machine.tmpdir}")
    machine.write("model.pt")
    source = """
        try:
            Path("model.pt").write_bytes(bytes(8 << 20))
        except OSError as error:
            os.truncate("model.pt", 0)  # Makes room for the output.
            sys.exit(error.strerror)
        """
    assert "| No space left on device" in machine.prove(source, who)


@needs_landlock
def test_a_disk_that_fills_during_set_up_never_leaves_the_job_unguarded(machine):
    machine.shell(f"mount -t tmpfs -o nr_inodes=1 test {machine.tmpdir}")
    machine.write("old.pt")
    outputs = [""]
    while "got to its end" not in outputs[-1]:
        assert len(outputs) < 60, outputs[-1]
        machine.shell(f"mount -o remount,nr_inodes={len(outputs) + 1} {machine.tmpdir}")
        outputs.append(machine.prove("os.system('rm old.pt')", "root"))
    assert any("cannot isolate a trial" in each and "No space left on device" in each for each in outputs)
    assert not any("WILL CHANGE" in each for each in outputs)


@by_each_method
def test_the_scratch_folder_may_be_in_dev_shm(machine, method):
    machine.shell("mount -t tmpfs test /dev/shm")
    machine.variables["TMPDIR"] = "/dev/shm"
    source = """
        Path(os.environ["TMPDIR"], "file").write_text("scratch")
        assert sh("cat $TMPDIR/file") == "scratch"
        """
    machine.passes(source, "user", method)
    assert not any(machine.seen("/dev/shm").iterdir())


def test_roots_native_code_can_rename_a_real_folder(machine):
    machine.write("runs/a.pt")
    machine.passes("import posix; posix.rename('runs', 'moved'); sh('cat moved/a.pt')", "root")


@pytest.mark.parametrize(
    ("who", "signal_number"), [("root", signal.SIGINT), ("user", signal.SIGINT), ("user", signal.SIGKILL)]
)
def test_a_signal_leaves_no_process_no_mount_and_no_change(machine, who, signal_number):
    def sleepers():
        return [
            each
            for each in psutil.process_iter(["cmdline"])
            if each.info["cmdline"] == [str(machine.top), "999"]
        ]

    machine.write("old.pt")
    machine.write(
        "job.py",
        text=f"import os; os.system('rm old.pt'); os.fork() or os.setsid(); os.execlp('sleep', '{machine.top}', '999')",
    )
    before = machine.state()
    with machine.start([EXECUTABLE, "prove", "job.py"], who) as proof:
        eventually(lambda: len(sleepers()) == 2)
        proof.send_signal(signal_number)
        assert eventually(lambda: not sleepers() and not any(machine.tmpdir.iterdir()), seconds=10)
    assert machine.state() == before


@by_each_method
def test_only_named_caches_stay_real(machine, method):
    machine.write(
        "../cache/huggingface/hub/model", "../cache/huggingface/token", "../cache/best.pt", "kernel"
    )
    machine.variables |= {"XDG_CACHE_HOME": f"{machine.home}/cache", "TRITON_CACHE_DIR": str(machine.project)}
    machine.passes(
        """
        for name in ("../cache/huggingface/token", "../cache/best.pt", "kernel"):
            Path(name).write_text("changed")
        sh("echo more >> ../cache/huggingface/hub/model; echo compiled > $TRITON_CACHE_DIR/kernel")
        """,
        "user",
        method,
        changes=["../cache/huggingface/hub/model"],
    )


@needs_landlock
@as_root_and_user
def test_under_landlock_python_is_redirected_and_an_escape_changes_nothing(machine, who):
    machine.write("log", "old.pt", "runs/a.pt")
    output = machine.passes(
        """
        open("log", "a").write("+more")
        os.rename("runs", "moved")
        os.fchmod(os.open("old.pt", os.O_RDONLY), 0o400)
        assert Path("log").read_text() + Path("moved/a.pt").read_text() == "real+morereal"
        for escape in ("rm -f old.pt", "echo > log", "truncate -s 0 log", "mv log x", "mkdir x", "ln log $TMPDIR"):
            assert os.system(escape) != 0, escape
        """,
        who,
        "landlock",
    )
    assert "cannot make a user namespace" in output and "Landlock refuses other writes" in output


@needs_landlock
@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("sh('rm -f old.pt')", "old.pt"),
        ("sh('echo > new.txt')", "new.txt"),
        ("import posix; posix.mkdir('my runs')", "my runs"),
        ("import posix; posix.mkdir('../../not-mine')", None),
    ],
)
def test_under_landlock_an_escape_that_ends_the_job_is_explained(machine, source, path):
    machine.write("old.pt")
    output = machine.prove(source, "user", "landlock")
    assert "Permission denied" in output
    assert (
        f"refused a write to {path}, because without an overlay" in output
        if path
        else "refused" not in output
    )


@needs_landlock
@pytest.mark.parametrize("folder", ["runs", "other"])
def test_under_landlock_a_folder_that_only_python_sees_is_explained(machine, folder):
    output = machine.prove(f"os.mkdir('{folder}'); sh('touch runs/a.pt')", "user", "landlock")
    assert "No such file or directory" in output
    assert ("isolation hid runs/a.pt, because" in output) == (folder == "runs")


@as_root_and_user
def test_with_neither_method_the_user_is_told_first_what_is_unguarded(machine, who):
    machine.write("log", "old.pt")
    output = machine.passes("open('log', 'w'); sh('rm old.pt')", who, "none", changes=["old.pt"])
    assert output.index("WILL CHANGE YOUR REAL FILES") < output.index("got to its end")


@pytest.fixture(scope="module")
def enter_isolation():
    """No fix stages all the kinds of change that isolation accepts, so a small program stands in for hotstep."""
    modules = (
        "prove/isolation/*",
        "prove/scratch",
        "system/procfs",
        "base/path",
        "base/text",
        "base/error",
        "base/vec",
    )
    sources = [path for module in modules for path in (ROOT / "src").glob(f"{module}.c")]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        main = Path(__file__).with_name("enter_isolation.c")
        subprocess.run(
            ["cc", "-D_GNU_SOURCE", "-I", ROOT / "src", main, *sources, "-o", f"{folder}/enter"], check=True
        )
        yield f"{folder}/enter"


@as_root_and_user
@pytest.mark.parametrize(
    "mount", ["true", "mount -t tmpfs test data", "mount --bind -o ro . .", "mount --bind a.yaml a.yaml"]
)
def test_staged_changes_appear_at_their_real_paths(machine, enter_isolation, who, mount):
    scratch, project = machine.tmpdir / "scratch", machine.project
    machine.write("a.yaml", "kept", "deleted", "lib/b.py", "lib/deleted", "data/x")
    machine.write(
        *(f"{scratch}/1/files{project}/{name}" for name in ("a.yaml", "lib/b.py", "link", "new/c.py")),
        text="patched",
    )
    machine.write(*(f"{scratch}/1/gone{project}/{name}" for name in ("deleted", "lib/deleted")), text="")
    machine.shell(f"ln -s lib/b.py link; {mount}")
    script = "cat a.yaml lib/b.py new/c.py kept; echo; readlink link; ls . lib; (echo > a.yaml) 2> /dev/null"
    output = machine.start([enter_isolation, scratch, scratch / "1", "sh", "-c", script], who).communicate()[
        0
    ]
    assert (
        " ".join(output.split()) == f"{'patched' * 3}real lib/b.py .: a.yaml data kept lib link new lib: b.py"
    )
    assert machine.seen("a.yaml").read_text() == "real"
    assert machine.seen(f"{scratch}/1/files{project}/a.yaml").read_text() == "patched"
