"""In a network namespace of its own: serves on an address that is not loopback, and runs its arguments as the client."""

import fcntl
import socket
import struct
import subprocess
import sys

ADDRESS, SET_FLAGS, SET_ADDRESS, UP = "192.0.2.1", 0x8914, 0x8916, 1
server = socket.socket()
fcntl.ioctl(server, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
fcntl.ioctl(server, SET_ADDRESS, struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(ADDRESS)))
server.bind((ADDRESS, 8000))
server.listen()
server.setblocking(False)
subprocess.run([*sys.argv[1:], "bash", "-c", f"echo > /dev/tcp/{ADDRESS}/8000"])
try:
    server.accept()
    print("reached")
except BlockingIOError:
    print("not reached")
