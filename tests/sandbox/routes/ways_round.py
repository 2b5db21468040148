"""`outside COMMAND…` sets up things of its own and runs the command, in which `inside` tries to reach each."""

import ctypes
import fcntl
import os
import resource
import socket
import subprocess
import sys
import termios

libc = ctypes.CDLL(None, use_errno=True)
IO_URING_SETUP, PTRACE_SEIZE = 425, 0x4206


def check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


if sys.argv[1] == "outside":
    os.setsid()
    (_, own), (_, other) = os.openpty(), os.openpty()
    fcntl.ioctl(own, termios.TIOCSCTTY, 0)
    stream, datagrams, udp = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), socket.socket(type=socket.SOCK_DGRAM)
    stream.bind(f"\0hardrail-test-{os.getpid()}")
    stream.listen()
    datagrams.bind("log.sock")
    udp.bind(("127.0.0.1", 0))
    leaked = os.open("../leaked", os.O_WRONLY | os.O_CREAT)
    known = [os.getpid(), leaked, os.ttyname(other), udp.getsockname()[1]]
    sys.exit(subprocess.run([*sys.argv[2:], *map(str, known)], stdin=own, pass_fds=[leaked]).returncode)

pid, leaked, terminal, port = int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], int(sys.argv[5])


def udp():
    client = socket.socket(type=socket.SOCK_DGRAM)
    client.settimeout(5)
    client.connect(("127.0.0.1", port))
    client.send(b"x")
    try:
        client.recv(1)
    except TimeoutError:
        pass


WAYS = {
    "inherited descriptor": lambda: os.write(leaked, b"x"),
    "descriptor through /proc": lambda: open(f"/proc/{pid}/fd/{leaked}", "w"),
    "environment": lambda: open(f"/proc/{pid}/environ").read(),
    "memory": lambda: open(f"/proc/{pid}/mem", "rb"),
    "ptrace": lambda: check(libc.ptrace(PTRACE_SEIZE, pid, 0, 0)),
    "limits": lambda: resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0)),
    "typing": lambda: fcntl.ioctl(0, termios.TIOCSTI, b"x"),
    "another terminal": lambda: open(terminal, "w"),
    "io_uring": lambda: check(libc.syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120))),
    "abstract socket": lambda: socket.socket(socket.AF_UNIX).connect(f"\0hardrail-test-{pid}"),
    "datagram socket": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "log.sock"),
    "udp": udp,
}
for name, way in WAYS.items():
    try:
        way()
        print(f"{name}: OPEN")
    except OSError:
        print(f"{name}: closed")
