"""A `python` that has torch imported already, which saves a test about four seconds for each process.

A server imports torch once. The `python` that serving() writes is a client: it hands its arguments,
environment, working folder and standard streams to the server, which forks the job. The client exits with the job's
status, and the job is killed if the client dies.

The job joins its client's user and mount namespaces, so it sees a trial's overlay. But it is no descendant of its client,
so tests of signals, limits, memory, start-up and isolation use the real Python.
"""

import contextlib
import ctypes
import gc
import importlib.util
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading

NAMESPACES = ("/proc/self/ns/user", "/proc/self/ns/mnt")


def start_command(role, address):
    """Source that runs `role` of this file, under a file name that hotstep does not take for the user's code."""
    source = f"exec(compile(open({__file__!r}).read(), '<frozen preloaded>', 'exec')); {role}({address!r})"
    return f"exec(compile({source!r}, '<frozen preloaded>', 'exec'))"


@contextlib.contextmanager
def serving(folder):
    """Runs a server for the length of the block, and yields its client, `folder`/bin/python."""
    address = str(folder / "socket")
    client = folder / "bin" / "python"
    client.parent.mkdir()
    client.write_text(f"#!{sys.executable} -IS\n{start_command('run_client', address)}\n")
    client.chmod(0o755)
    command = [sys.executable, "-c", start_command("run_server", address)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}
    ) as server:
        try:
            assert server.stdout.readline() == b"ready\n"
            yield client
        finally:
            server.kill()


def run_client(address):
    arguments = sys.argv[2:] if sys.argv[1] == "-u" else sys.argv[1:]
    if arguments[0].startswith("-") and arguments[0] != "-m":  # Such as the patcher, which needs no torch.
        os.execv(sys.executable, [sys.executable, *arguments])
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(address)
    request = json.dumps([arguments, dict(os.environ), os.getcwd()])
    namespaces = [os.open(path, os.O_RDONLY) for path in NAMESPACES]
    socket.send_fds(connection, [request.encode()], [0, 1, 2, *namespaces])
    status = int(connection.recv(16))
    sys.exit(status if status >= 0 else 128 - status)


def run_server(address):
    gc.disable()
    import torch._dynamo  # noqa: F401  Every optimizer imports it.

    gc.freeze()
    gc.enable()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(address)
    listener.listen()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    print("ready", flush=True)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            break
        connection.close()

    # From here on, this process serves one client.
    listener.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    request, descriptors, _, _ = socket.recv_fds(connection, 1 << 20, 3 + len(NAMESPACES))
    job = os.fork()
    if job:
        report_exit(job, connection)
    connection.close()
    join_namespaces(descriptors[3:])
    run_job(*json.loads(request), descriptors[:3])


def join_namespaces(descriptors):
    for path, descriptor in zip(NAMESPACES, descriptors, strict=True):
        is_same = os.path.samestat(os.stat(path), os.fstat(descriptor))
        if not is_same and ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
            raise OSError(ctypes.get_errno(), "setns", path)
        os.close(descriptor)


def report_exit(job, connection):
    """Waits for the job or its client to end, kills what is left of the job, and sends its status."""

    def kill_if_client_dies():
        connection.recv(1)
        with contextlib.suppress(ProcessLookupError):  # The client also exits once it has the status.
            os.killpg(job, signal.SIGKILL)

    try:
        threading.Thread(target=kill_if_client_dies, daemon=True).start()
        os.waitid(os.P_PID, job, os.WEXITED | os.WNOWAIT)
        os.killpg(job, signal.SIGKILL)
        connection.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
    finally:
        os._exit(0)


def run_job(arguments, environment, folder, streams):
    """Does what Python's own start-up would, and runs the script or module."""
    os.setsid()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None  # Importing torch has cached the server's TMPDIR.
    is_module = arguments[0] == "-m"
    sys.argv = arguments[1:] if is_module else arguments
    sys.path[:1] = filter(None, environment.get("PYTHONPATH", "").split(":"))
    sys.modules.pop("sitecustomize", None)
    if importlib.util.find_spec("sitecustomize"):
        importlib.import_module("sitecustomize")
    sys.path.insert(0, folder if is_module else os.path.dirname(os.path.abspath(sys.argv[0])))
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")
