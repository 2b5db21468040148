"""Types into an interactive shell, which runs a program behind the prefix that is given as the argument."""

import fcntl
import os
import pty
import signal
import struct
import sys
import termios

PROGRAM = """
import os, signal
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupted\\n"))
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"columns %d\\n" % os.get_terminal_size().columns))
print("waiting on", os.ttyname(0)[:8])
print("got", open("/dev/tty").readline().strip().upper())
raise SystemExit(5)
"""
with open("program.py", "w") as file:
    file.write(PROGRAM)
pid, terminal = pty.fork()
if pid == 0:
    os.environ["PS1"] = "prompt> "
    os.execvp("bash", ["bash", "--norc", "-i"])
seen = b""


def expect(text, after=""):
    global seen
    os.write(terminal, after.encode())
    start = len(seen)
    while text.encode() not in seen[start:]:
        seen += os.read(terminal, 4096)


signal.signal(signal.SIGALRM, lambda *_: sys.exit(f"stuck after {seen}"))
signal.alarm(60)
expect("prompt> ")
expect("waiting on /dev/pts", f"{sys.argv[1]} python3 program.py\n")
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 123, 0, 0))
expect("columns 123")
expect("interrupted", "\x03")
expect("Stopped", "\x1a")
expect("program.py", "fg; echo status $?\n")
expect("status 5", "hello\n")
assert b"got HELLO" in seen and seen.count(b"interrupted") == 1, seen
expect("inner 2", f"{sys.argv[1]} bash --norc -i\necho inner $((1 + 1))\n")
expect("outer 3", "exit 3\necho outer $?\n")
