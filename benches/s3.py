"""Times jobs from S3 to S3 on MinIO beside Polars, directly and with 30 ms added to each request.

usage: s3.py PROGRAM DATA [JOB...]

It needs `minio` on the PATH, the packages of peers/requirements.txt and boto3. DATA is a folder for
the data sets, which are made on first use. Polars is timed without its start-up.
"""

import contextlib
import gzip
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import boto3
import zstandard
from botocore.config import Config

RUNS = int(os.environ.get("RUNS", 3))
DELAY = 0.030
RATINGS = ["review_num", "brand", "variety", "style", "country", "stars", "top_ten"]
EVENTS = ["ts", "id", "user", "kind", "country", "campaign", "ip", "url", "agent", "status", "price"]
KEY, SECRET = "benchmark", "benchmark-secret"
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_REGION": "us-east-1",
    "AWS_ALLOW_HTTP": "true",
    "MINIO_ROOT_USER": KEY,
    "MINIO_ROOT_PASSWORD": SECRET,
    "MINIO_UPDATE": "off",
    "MINIO_BROWSER": "off",
}


@dataclass
class Job:
    """Keeps the records whose field `needs` is not empty, in one object or in one for each value of `by`."""

    data: str
    fields: list[str]
    needs: str
    suffix: str
    by: str | None = None
    header: bool = False
    # If set, the input is Parquet, `needs` must have this value, and only `fields` are written.
    value: str | None = None


JOBS = {
    "tutorial": Job("ratings", RATINGS, "top_ten", ".gz", by="country"),
    "one-object": Job("quoted", RATINGS, "top_ten", "", header=True),
    "rewrite": Job("events", EVENTS, "user", ".zst"),
    "many-in": Job("tiny", RATINGS, "top_ten", ""),
    "many-out": Job("few-events", EVENTS, "user", ".gz", by="campaign"),
    "parquet": Job("parquet", ["id", "country", "price"], "kind", "", value="purchase"),
}


def run_processor(program: str, job: Job, prefix: str) -> float:
    name = "{{.%s}}" % job.by if job.by else "all"
    if job.value:
        fields, columns = "", f", config.Columns = {job.fields}, config.Header = false"
        keep = f"""name = "Where", config.Expr = "{job.needs} = '{job.value}'" """
    else:
        fields, columns = f"fields.names = {job.fields}", ""
        keep = f"""name = "NotNull", config.Fields = ["{job.needs}"]"""
    topology = f"""
        {fields}
        input = {{ name = "List", config.Files = ["s3://bench/{job.data}/"] }}
        filter = [{{ {keep} }}]
        output = {{ name = "FileWriter", config.PathString = "out/{name}.csv{job.suffix}"{columns} }}
        [upload]
        name = "S3"
        config = {{ Bucket = "bench", Prefix = "{prefix}", SourceBasePath = "out", StagingPath = "staging" }}
    """
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(topology)
        start = time.perf_counter()
        subprocess.run([program, "-q", "job.toml"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def run_polars(job: Job, prefix: str) -> float:
    import polars as pl

    start = time.perf_counter()
    files, needed = f"s3://bench/{job.data}/*", pl.col(job.needs)
    if job.value:
        kept = pl.scan_parquet(files).filter(needed == job.value).select(job.fields)
    else:
        schema = dict.fromkeys(job.fields, pl.String)
        kept = pl.scan_csv(files, schema=schema, has_header=job.header).filter(needed.is_not_null())
    folder = f"s3://bench/{prefix}"
    target = pl.PartitionBy(folder, key=job.by, include_key=True) if job.by else f"{folder}all.csv{job.suffix}"
    packing = {".gz": {"compression": "gzip", "compression_level": 1}, ".zst": {"compression": "zstd"}}
    kept.sink_csv(target, include_header=False, maintain_order=False, **packing.get(job.suffix, {}))
    return time.perf_counter() - start


def delay_requests(listener: socket.socket, port: int) -> None:
    """Passes connections on to a port. Whatever a client sends first, or after a reply, waits."""

    def relay(source: socket.socket, sink: socket.socket, answered: threading.Event, is_client: bool) -> None:
        buffer = memoryview(bytearray(256 << 10))
        with contextlib.suppress(OSError):
            while length := source.recv_into(buffer):
                if not is_client:
                    answered.set()
                elif answered.is_set():
                    answered.clear()
                    time.sleep(DELAY)
                sink.sendall(buffer[:length])
            sink.shutdown(socket.SHUT_WR)

    while True:
        client, server, answered = listener.accept()[0], socket.create_connection(("127.0.0.1", port)), threading.Event()
        answered.set()
        for source, sink in (client, server), (server, client):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=relay, args=(source, sink, answered, source is client), daemon=True).start()


@contextlib.contextmanager
def minio() -> Iterator[tuple[str, str]]:
    """Yields the URLs of an empty store: the direct one and the delayed one."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder]
        server = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        proxy = multiprocessing.get_context("fork").Process(target=delay_requests, args=(listener, port))
        proxy.start()
        try:
            yield f"http://127.0.0.1:{port}", f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            proxy.kill()
            server.kill()
            server.wait()


class Store:
    """The bucket that holds the inputs and the results."""

    def __init__(self, url: str) -> None:
        self.client = boto3.client("s3", endpoint_url=url, config=Config(retries={"max_attempts": 12}))
        # The retries wait for the server to start.
        self.client.create_bucket(Bucket="bench")
        self.pool = ThreadPoolExecutor(8)

    def put(self, folder: Path) -> None:
        def put(path: Path) -> None:
            self.client.put_object(Bucket="bench", Key=f"{folder.name}/{path.name}", Body=path.read_bytes())

        list(self.pool.map(put, folder.iterdir()))

    def count_lines(self, prefix: str, suffix: str) -> int:
        def count(found: dict) -> int:
            body = self.client.get_object(Bucket="bench", Key=found["Key"])["Body"]
            text = {".gz": gzip.open, ".zst": zstandard.open, "": lambda plain: plain}[suffix](body)
            return sum(piece.count(b"\n") for piece in iter(lambda: text.read(1 << 20), b""))

        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="bench", Prefix=prefix)
        return sum(self.pool.map(count, pages.search("Contents")))


def compare(program: str, store: Store, name: str, url: str) -> tuple[float, float]:
    """The median times of processor and of Polars, which must write as many records."""
    os.environ["AWS_ENDPOINT_URL"] = url
    job, times = JOBS[name], []
    for _ in range(RUNS):
        own, peer = (f"{tool}-{time.time_ns()}/" for tool in ("processor", "polars"))
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            peer_time = pool.apply(run_polars, (job, peer))
        times.append((run_processor(program, job, own), peer_time))
    counts = [store.count_lines(prefix, job.suffix) for prefix in (own, peer)]
    if counts[0] != counts[1]:
        sys.exit(f"{name}: processor wrote {counts[0]} records and Polars {counts[1]}")
    return statistics.median(own for own, _ in times), statistics.median(peer for _, peer in times)


def main(program: str, data: str, *names: str) -> None:
    os.environ.update(ENVIRONMENT)
    missing = [JOBS[name].data for name in names or JOBS if not Path(data, JOBS[name].data).exists()]
    if missing:
        subprocess.run([sys.executable, Path(__file__).parent / "peers/data.py", data, "1", "1", *missing], check=True)
    print(f"seconds, median of {RUNS}\n{'':12}{'added':>8}{'processor':>11}{'Polars':>9}{'ratio':>7}")
    with minio() as (direct, delayed):
        store = Store(direct)
        for name in names or JOBS:
            store.put(Path(data, JOBS[name].data))
            for added, url in (0, direct), (DELAY, delayed):
                own, peer = compare(os.path.abspath(program), store, name, url)
                print(f"{name:12}{added * 1000:5.0f} ms{own:11.2f}{peer:9.2f}{peer / own:7.1f}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
