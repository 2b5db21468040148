"""Makes seeded random file calls in the current folder, and prints each result and the final tree."""

import errno
import os
import random
import stat
import sys

random.seed(int(sys.argv[1]))
os.mkdir("top")
os.chdir("top")
TOP = os.getcwd()
FOLDER = os.open(".", os.O_RDONLY)


def name():
    parts = random.choices(["a", "b", "c", "d", "."], weights=[4, 4, 3, 2, 1], k=random.choice([1, 1, 1, 2, 2, 3]))
    start = random.choice(["", "", "", "./", TOP + "/", "../top/", "/proc/self/cwd/", f"/dev/fd/{FOLDER}/"])
    return start + "/".join(parts) + random.choice([""] * 12 + ["/"])


def use():
    flags = random.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR])
    for flag in [os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW]:
        flags |= flag * (random.random() < 0.3)
    file = os.open(name(), flags, 0o666, dir_fd=random.choice([None, FOLDER]))
    try:
        return os.write(file, b"x") if flags & 3 else os.read(file, 9)
    finally:
        os.close(file)


CALLS = [
    use,
    use,
    use,
    lambda: os.mkdir(name(), 0o777),
    lambda: os.rmdir(name()),
    lambda: os.unlink(name()),
    lambda: os.rename(name(), name()),
    lambda: os.symlink(name(), name()),
    lambda: os.link(name(), name(), follow_symlinks=random.random() < 0.5),
    lambda: os.chmod(name(), random.choice([0o700, 0o755])),
    lambda: os.truncate(name(), 2),
    lambda: os.utime(name(), (1, 2)),
    lambda: os.umask(random.choice([0o022, 0o077])),
]
for step in range(1500):
    try:
        print(step, random.choice(CALLS)())
    except OSError as error:
        # Where several errors apply, the kernel's choice among them is not promised.
        print(step, "denied" if error.errno == errno.EACCES else "failed")
for folder, folders, files in sorted(os.walk(".")):
    for entry in sorted(folders + files):
        found = os.lstat(f"{folder}/{entry}")
        print(folder, entry, oct(found.st_mode), found.st_nlink, stat.S_ISREG(found.st_mode) and found.st_size)
