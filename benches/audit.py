#!/usr/bin/env python3
"""Times `hardrail audit` on generated repositories, beside `find` over the same tree.

usage: benches/audit.py [BINARY]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 9
SENTENCES = Path(__file__).parent.parent / "crates/audit/tests/sentences.txt"
HOOK = "#!/bin/sh\njq -r .tool_input.command | grep -qE 'git +push|rm -rf' && exit 2\nexit 0\n"


def furnish(root: Path, files: int, instruction_bytes: int) -> None:
    rules = "".join(f"- {line.split(' | ')[1]}\n" for line in SENTENCES.read_text().splitlines())
    (root / "CLAUDE.md").write_text(rules * max(1, instruction_bytes // len(rules)))
    (root / ".claude").mkdir()
    (root / ".claude/guard.sh").write_text(HOOK)
    hook = {"matcher": "Bash", "hooks": [{"type": "command", "command": "sh .claude/guard.sh"}]}
    deny = [rule for n in range(10) for rule in (f"Bash(tool{n} deploy:*)", f"Read(private{n}/**)")]
    permissions = {"deny": deny, "allow": [f"Bash(npm run task{n}:*)" for n in range(30)]}
    (root / ".claude/settings.json").write_text(json.dumps({"permissions": permissions, "hooks": {"PreToolUse": [hook]}}))
    for n in range(files):
        folder = root / f"src/{n // 1000}/{n // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.ts").touch()


def milliseconds(command: list[str], home: str) -> float:
    start = time.perf_counter()
    ended = subprocess.run(command, stdout=subprocess.DEVNULL, env={"HOME": home, "PATH": "/usr/bin:/bin"}, check=False)
    assert ended.returncode in (0, 1), command
    return (time.perf_counter() - start) * 1000


def main() -> None:
    binary = str(Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/hardrail").resolve())
    for name, files, size in [("500 files", 500, 0), ("50,000 files", 50_000, 0), ("a 10 MB CLAUDE.md", 0, 10 << 20)]:
        with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as home:
            furnish(Path(root), files, size)
            commands = [[binary, "audit", root], ["find", root]]
            runs = [[milliseconds(command, home) for command in commands] for _ in range(1 if size else RUNS)]
            audit, find = (statistics.median(times) for times in zip(*runs))
            print(f"{name:20} audit {audit:7.1f} ms   find {find:6.1f} ms")


if __name__ == "__main__":
    main()
