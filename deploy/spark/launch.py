"""Runs a topology on Spark, one partition a task, and prints the sum of their summaries.

Spark schedules and retries. Records never pass through it: each task reads and uploads its own.
"""

import argparse
import collections
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext

PR_SET_PDEATHSIG = 1
DONE_WITH_REJECTS = 3
KEEP_REJECTS = 'add an output with from = "rejects" and upload = true'


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topology", help="its path or URL")
    parser.add_argument("--binary", required=True, help="the processor program, built for the executors")
    parser.add_argument("--partitions", required=True, type=int, help="the number of tasks")
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="a variable")
    parser.add_argument("--file", action="append", default=[], help="a file for each task's working directory")
    arguments = parser.parse_args()
    if arguments.partitions < 1:
        parser.error("--partitions must be at least 1")
    return arguments


def die_with_parent():
    """An attempt that outlived its task would race with the retry."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def shipped(location):
    return Path(SparkFiles.get(os.path.basename(location))).absolute()


def run_partition(arguments, index):
    """Runs one partition in a folder of its own, and returns its summary."""
    partition = f"{index}/{arguments.partitions}"
    with tempfile.TemporaryDirectory(prefix="processor-", dir=SparkFiles.getRootDirectory()) as scratch:
        scratch = Path(scratch).absolute()
        work, summary = scratch / "work", scratch / "summary.json"
        work.mkdir()
        for location in arguments.file:
            (work / shipped(location).name).symlink_to(shipped(location))
        command = [shipped(arguments.binary), "--partition", partition, "--summary", summary]
        command += ["--state-dir", scratch / "state", "--set", f"TASK_CPUS={TaskContext.get().cpus()}"]
        command += [f"--set={variable}" for variable in arguments.set] + [shipped(arguments.topology)]
        last_lines = collections.deque(maxlen=20)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, cwd=work, preexec_fn=die_with_parent, errors="replace", **pipes) as process:
            for line in process.stdout:
                print(f"[{partition}] {line}", end="", file=sys.stderr)
                last_lines.append(line)

        # The folder is about to be deleted, so whatever is still in it would be lost.
        if process.returncode == DONE_WITH_REJECTS:
            raise RuntimeError(f"partition {partition} has rejects; {KEEP_REJECTS}:\n{''.join(last_lines)}")
        if process.returncode != 0:
            raise RuntimeError(f"partition {partition} ended with status {process.returncode}:\n{''.join(last_lines)}")
        for path in work.rglob("[!.]*"):
            if path.is_file() and not path.is_symlink():
                raise RuntimeError(f"{path.relative_to(work)} was not uploaded; add [upload], and upload = true for rejects")
        return json.loads(summary.read_text())


def add(left, right):
    """Adds counts, however they are nested. Names are the same on both sides."""
    if isinstance(left, dict):
        return {**left, **right, **{key: add(left[key], right[key]) for key in left.keys() & right.keys()}}
    if isinstance(left, list):
        return [add(*pair) for pair in zip(left, right)]
    return left + right if type(left) is int else left


def main():
    arguments = parse_arguments()
    # Two attempts at once would write the same files.
    settings = SparkConf().setAppName(Path(arguments.topology).stem).set("spark.speculation", "false")
    with SparkContext(conf=settings) as spark:
        for location in [arguments.binary, arguments.topology, *arguments.file]:
            spark.addFile(location)
        indexes = spark.parallelize(range(arguments.partitions), arguments.partitions)
        total = indexes.map(lambda index: run_partition(arguments, index)["stats"]).reduce(add)
    for duration in "elapsed", "checkpoint_age":
        del total[duration]
    print(json.dumps({"partitions": arguments.partitions, "stats": total}))


if __name__ == "__main__":
    main()
