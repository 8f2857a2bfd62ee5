#!/usr/bin/env python3
"""Times the processor beside DuckDB and Polars, checks that all write the same records, and prints a table.

It builds the program, installs the peers and makes the data, all below `target`. The status is 1 if a result differs.
"""

import argparse
import json
import resource
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from zlib import crc32

import report
from jobs import JOBS, PAIRS
from measure import HERE, Bench, Failure, Figures

ROOT = HERE.parent.parent


def arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()

    names = [*JOBS, *PAIRS]
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", default=names, metavar="JOB", help=f"any of {', '.join(names)} (default: all)")
    add("--scale", type=float, default=1.0, help="multiplies the size of the data (default: 1)")
    add("--seed", type=int, default=1, help="picks other data of the same shape (default: 1)")
    add("--runs", type=int, default=3, help="how many times to take the median of; 0 only makes the data (default: 3)")
    add("--patience", type=int, default=120, metavar="SECONDS", help="when to give up on a program (default: 120)")
    add("--results", type=path, metavar="FILE", help="add the figures to this JSON file, and report all that it holds")
    add("--chart", type=path, metavar="FILE", help="draw an SVG chart")
    add("--folder", type=path, default=ROOT / "target/peers", help="where the peers, the data and the outputs go")
    add("--processor", type=path, metavar="PROGRAM", help="time this program instead of building one")
    add("--twin", type=path, metavar="PROGRAM", help="the same for twin.rs")
    given = parser.parse_args()
    if unknown := [name for name in given.jobs if name not in names]:
        parser.error(f"no job {unknown[0]}; the jobs are {', '.join(names)}")
    return given


def install_peers(folder: Path) -> Path:
    """The interpreter of an environment that has requirements.txt."""
    wanted, installed, python = HERE / "requirements.txt", folder / "requirements.txt", folder / "bin/python"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


def build(*targets: str) -> dict[str, Path]:
    """The programs of some Cargo targets, by name."""
    if not targets:
        return {}
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics", *targets]
    messages = map(json.loads, subprocess.check_output(command, cwd=ROOT).splitlines())
    return {one["target"]["name"]: Path(one["executable"]) for one in messages if one.get("executable")}


def load(path: Path | None) -> dict[str, report.Result]:
    saved = json.loads(path.read_text()) if path and path.exists() else {}
    return {
        name: {label: one if isinstance(one, str) else Figures(**one) for label, one in result.items()}
        for name, result in saved.items()
    }


def main() -> int:
    given = arguments()
    python = install_peers(given.folder / "python")
    generator = HERE / "data.py"
    data = given.folder / f"seed-{given.seed}-scale-{given.scale:g}-{crc32(generator.read_bytes()):08x}"
    needed = {name for job in given.jobs for name in (JOBS.get(job) or PAIRS[job].job).data}
    if missing := sorted(name for name in needed if not (data / name).exists()):
        subprocess.run([python, generator, data, str(given.seed), str(given.scale), *missing], check=True)

    jobs = given.jobs if given.runs else []
    twins = {job in PAIRS and PAIRS[job].first.twin for job in jobs}
    built = build(
        *["--bin=processor"] * (False in twins and not given.processor),
        *["--bench=twin"] * (True in twins and not given.twin),
    )
    processor, twin = given.processor or built.get("processor"), given.twin or built.get("twin")
    bench = Bench(python, processor, twin, data, given.runs, given.patience)
    # The peers keep a file open for each partition.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    results, status = load(given.results), 0
    for job in jobs:
        results.pop(job, None)
        try:
            results[job] = bench.compare(job)
        except Failure as failure:
            print(f"{job}: {failure}", file=sys.stderr)
            status = 1
        if given.results:
            given.results.write_text(json.dumps(results, default=asdict, indent=1))
    print(report.markdown(results), end="")
    if given.chart:
        given.chart.write_text(report.chart(results))
    return status


if __name__ == "__main__":
    sys.exit(main())
