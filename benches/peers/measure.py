"""Runs the contenders of a job in turn, and checks that they write the same records.

A child's peak memory starts from its parent's, so this process does nothing large itself.
"""

import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from jobs import JOBS, PAIRS, Job, Variant

HERE = Path(__file__).resolve().parent
PEERS = ("DuckDB", "Polars")
# A job that one contender does within so many seconds is timed so many times as often.
SHORT, REPEATS = 0.15, 5


class Failure(Exception):
    """A program failed, or its result differs."""


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak_bytes: int
    output_bytes: int = 0


@dataclass(frozen=True)
class Bench:
    python: Path
    processor: Path | None
    twin: Path | None
    data: Path
    runs: int
    patience: int
    # Only a child that is forked shows its own peak memory, but forking takes about 2 ms.
    forks: bool = False

    def call(self, command: list, folder: Path, cores: int | None = None) -> tuple[Figures, str]:
        """The figures of a whole process, and what it printed."""
        usable, hook = os.sched_getaffinity(0), (lambda: None) if self.forks else None
        out = open(os.memfd_create("printed"), "w+")
        os.sched_setaffinity(0, sorted(usable)[:cores])
        os.sync()
        start = time.perf_counter()
        with out, subprocess.Popen(command, cwd=folder, stdout=out, preexec_fn=hook) as child:
            os.sched_setaffinity(0, usable)
            with open(os.pidfd_open(child.pid), "rb") as end:
                if not select.select([end], [], [], self.patience)[0]:
                    child.kill()
                    raise TimeoutError
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            out.seek(0)
            printed = out.read()
        if child.returncode:
            raise Failure(f"ended with status {child.returncode}")
        return Figures(seconds, usage.ru_maxrss * 1024), printed

    def ours(self, job: Job, variant: Variant, folder: Path) -> Figures:
        data = self.data / job.data[0]
        if variant.copies > 1:
            files, data = list(data.iterdir()), folder / "copies"
            data.mkdir()
            for copy in range(variant.copies):
                for file in files:
                    os.link(file, data / f"{copy}-{file.name}")
        (folder / "job.toml").write_text(job.topology)
        variables = [f"--set={name}={value}" for name, value in {"DATA": data, **variant.variables}.items()]
        program = self.twin if variant.twin else self.processor
        return self.call([program, "-q", "--state-dir=state", *variables, "job.toml"], folder, variant.cores)[0]

    def peer(self, peer: str, name: str, folder: Path) -> Figures | None:
        job = JOBS[name]
        figures, printed = self.call(
            [self.python, HERE / "peers.py", peer.lower(), name, self.data / job.data[0]], folder
        )
        if not printed:
            return None
        return figures if job.from_start else replace(figures, seconds=float(printed))

    def contenders(self, name: str) -> dict[str, tuple[Callable[[Path], Figures | None], int]]:
        """By label: how to run it, and how many times it reads the data."""

        def ours(job: Job, variant: Variant):
            return variant.label, (lambda folder: self.ours(job, variant, folder), variant.copies)

        if pair := PAIRS.get(name):
            return dict([ours(pair.job, pair.first), ours(pair.job, pair.second)])
        peers = {peer: (lambda folder, peer=peer: self.peer(peer, name, folder), 1) for peer in PEERS}
        return dict([ours(JOBS[name], Variant("processor"))], **peers)

    def compare(self, name: str) -> dict[str, Figures | str]:
        """Each contender's median time and its memory, or the reason for which it has none."""
        contenders = replace(self, forks=True).contenders(name)
        runs: dict[str, list[Figures]] = {label: [] for label in contenders}
        excuses: dict[str, str] = {}
        digests: dict[str, tuple[int, int]] = {}
        most = max(copies for _, copies in contenders.values())
        for turn in range(1 + self.runs * REPEATS):
            if turn > self.runs and min(own[0].seconds for own in runs.values() if own) > SHORT:
                break
            for label, (run, copies) in contenders.items():
                if label in excuses:
                    continue
                with tempfile.TemporaryDirectory(dir=self.data) as scratch:
                    out = Path(scratch, "out")
                    out.mkdir()
                    try:
                        figures = run(Path(scratch))
                    except (Failure, TimeoutError) as error:
                        excuses[label] = "failed" if isinstance(error, Failure) else f"over {self.patience} s"
                        if label not in PEERS:
                            raise Failure(f"{label}: {str(error) or excuses[label]}") from None
                        continue
                    if figures is None:
                        excuses[label] = "cannot"
                        continue
                    size = sum(Path(top, file).stat().st_size for top, _, files in os.walk(out) for file in files)
                    runs[label].append(replace(figures, output_bytes=size))
                    if label not in digests:
                        count, checksum = subprocess.check_output([self.python, HERE / "digest.py", out]).split()
                        digests[label] = (int(count) * most // copies, int(checksum) * most // copies)
            contenders = self.contenders(name)
        if len(digests) < 2 or len(set(digests.values())) > 1 or (0, 0) in digests.values():
            raise Failure(f"the results do not agree; records and checksums: {digests}")
        print(f"{name}: the results agree", file=sys.stderr)
        return {label: excuses.get(label) or summarize(runs[label]) for label in contenders}


def summarize(runs: list[Figures]) -> Figures:
    """The first run gives the sizes, and the others the time."""
    return replace(runs[0], seconds=statistics.median(run.seconds for run in runs[1:]))
