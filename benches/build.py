#!/usr/bin/env python3
"""Times `processor build` over many small local sources.

usage: benches/build.py PROCESSOR [SOURCES [FOLDER]]

With a FOLDER the project is kept there, and a later call skips the first build.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

RUNS = 5
TOPOLOGY = """
input = { name = "List", config.Files = ["in/**/*.csv"] }
filter = [{ name = "Where", config.Expr = "amount > 0" }]
output = { name = "FileWriter", config.PathString = "out/{{.Source}}.csv" }
"""
CONTENT = "who,amount\n" + "".join(f"u{n},{n - 2}\n" for n in range(10))
# A source that has only just been written is hashed once more by the next build.
YOUTH = 2.1


def build(program: Path, folder: Path, says: str = "") -> float:
    start = time.perf_counter()
    ended = subprocess.run([program, "-q", "build"], cwd=folder, capture_output=True, text=True)
    took = time.perf_counter() - start
    if ended.returncode or says not in ended.stdout:
        sys.exit(f"expected {says!r}, got status {ended.returncode}:\n{ended.stdout}{ended.stderr}")
    return took


def show(case: str, times: list[float]) -> None:
    print(f"{case:20} {statistics.median(times):7.3f} s  (from {min(times):.3f} to {max(times):.3f})", flush=True)


def measure(program: Path, count: int, folder: Path) -> None:
    if not (folder / "in").exists():
        for number in range(count):
            source = folder / f"in/{number // 1000:03}/{number}.csv"
            source.parent.mkdir(parents=True, exist_ok=True)
            source.write_text(CONTENT)
        (folder / "clean.toml").write_text(TOPOLOGY)
        time.sleep(YOUTH)
        show("the first build", [build(program, folder, f"read {count:,} of")])
    build(program, folder)
    show("nothing to do", [build(program, folder, "up to date") for _ in range(RUNS)])

    def after_writing(source: Path, content: str) -> float:
        source.write_text(content)
        return build(program, folder, "read 1 of")

    added = [folder / f"in/new-{uuid.uuid4()}.csv" for _ in range(RUNS)]
    show("one new source", [after_writing(source, CONTENT) for source in added])
    show("one changed source", [after_writing(source, CONTENT.replace("\nu", "\nv")) for source in added])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        count = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
        measure(Path(sys.argv[1]).resolve(), count, Path(sys.argv[3] if len(sys.argv) > 3 else scratch))
