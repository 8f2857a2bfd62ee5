#!/usr/bin/env python3
"""Loads the TCP input on loopback with a file of uncompressed event records, sent over and over.

  speed    TCP to Nop, and the same sender against a reader that only discards
  stalled  a steady load to files for an S3 store that never answers, with the memory every 30 s
"""

import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FROM_TCP = """
fields.names = ["ts", "id", "user", "kind", "country", "campaign", "ip", "url", "agent", "status", "price"]
input = { name = "TCP", config.Listener = "127.0.0.1:0" }
"""
TO_STORE = """
general = { upload_backlog = "256MiB", shutdown_timeout = "5s" }
output = { name = "FileWriter", config = { PathString = "out/{{.country}}/{{.Rotation}}.csv.zst", RotateInterval = "10s" } }
upload = { name = "S3", config = { Bucket = "stalled", SourceBasePath = "out/", StagingPath = "staging/" } }
"""


@contextlib.contextmanager
def daemon(binary, rest, **environment):
    """Gives the process, its address and its folder."""
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        (folder / "topology.toml").write_text(FROM_TCP + rest)
        command, log = [binary, "--summary", "summary.json", "topology.toml"], folder / "log"
        with log.open("w") as sink:
            process = subprocess.Popen(
                command, cwd=folder, stdout=subprocess.DEVNULL, stderr=sink, env=os.environ | environment
            )
        try:
            while not (lines := [line for line in log.read_text().splitlines() if "TCP is listening" in line]):
                assert process.poll() is None, log.read_text()
                time.sleep(0.01)
            host, port = json.loads(lines[0])["address"].split(":")
            yield process, (host, int(port)), folder
        finally:
            process.kill()
            process.wait()


def memory(process, key):
    """In MB."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def send_all(address, records, connections, rounds):
    """Sends the file `rounds` times on each connection. Gives GB/s, up to the reader's close."""

    def send(_):
        with socket.create_connection(address) as connection, records.open("rb") as file:
            for _ in range(rounds):
                file.seek(0)
                connection.sendfile(file)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)

    start = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(send, range(connections)))
    return records.stat().st_size * rounds * connections / 1e9 / (time.perf_counter() - start)


def discard(listener):
    connection, buffer = listener.accept()[0], bytearray(256 << 10)
    with connection:
        while connection.recv_into(buffer):
            pass


def speed(binary, records):
    lines = records.read_bytes().count(b"\n")
    for connections in 1, 4, 32:
        rounds = max(1, int(4e9 / records.stat().st_size / connections))
        rates, peak = [], 0
        for _ in range(3):
            with daemon(binary, 'output.name = "Nop"') as (process, address, folder):
                rates.append(send_all(address, records, connections, rounds))
                peak = max(peak, memory(process, "VmHWM"))
                process.terminate()
                assert process.wait() == 0
                assert json.loads((folder / "summary.json").read_text())["stats"]["read"] == lines * rounds * connections
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(connections) as pool:
            for _ in range(connections):
                pool.submit(discard, listener)
            limit = send_all(listener.getsockname(), records, connections, rounds)
        print(f"{connections:2} connections: {statistics.median(rates):.2f} GB/s in {peak:.0f} MB; discarding: {limit:.2f} GB/s")


def stalled(binary, records):
    """Offers 5 MB/s for ten minutes."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as store:
        aws = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_REGION": "us-east-1"}
        endpoint = f"http://127.0.0.1:{store.getsockname()[1]}"
        aws |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint}
        with daemon(binary, TO_STORE, **aws) as (process, address, folder):
            connection, data = socket.create_connection(address, timeout=0.1), memoryview(records.read_bytes())
            start, sent = time.monotonic(), 0
            for second in range(30, 601, 30):
                while (elapsed := time.monotonic() - start) < second:
                    time.sleep(max(0, sent / 5e6 - elapsed))
                    with contextlib.suppress(TimeoutError):
                        sent += connection.send(data[sent % len(data) :][: 1 << 18])
                waiting = sum(file.stat().st_size for file in (folder / "staging").rglob("*.zst"))
                figures = f"{sent / 1e6:5.0f} MB taken, {waiting / 1e6:4.0f} MB waiting"
                print(f"{second:3} s: {figures}, {memory(process, 'VmRSS'):.0f} MB resident", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["speed", "stalled"])
    parser.add_argument("binary", type=Path)
    parser.add_argument("records", type=Path)
    arguments = parser.parse_args()
    {"speed": speed, "stalled": stalled}[arguments.job](arguments.binary.absolute(), arguments.records)
