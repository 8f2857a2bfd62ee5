"""The launcher on real Spark: two executors and an S3 emulator, all on loopback. Run it with `deploy/check spark`."""

import collections
import gzip
import json
import logging
import os
import random
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import boto3
import pyspark
from moto.server import ThreadedMotoServer

HERE = Path(__file__).parent.absolute()
BINARY = Path(os.environ["PROCESSOR"]).absolute()

# Stands in for the binary. The first attempt at partition 1 is killed while it writes; that at partition 2
# dies with all its files uploaded, which is when a retry could repeat the most.
UNLUCKY = """#!/bin/sh
echo "$2" >> {attempts}
[ "$(grep -cx "$2" {attempts})" = 1 ] && case "$2" in
1/*) {binary} "$@" & until [ -n "$(find . -type f)" ] || ! kill -0 $!; do :; done; kill -9 $! $$ ;;
2/*) {binary} "$@"; kill -9 $$ ;;
esac
exec {binary} "$@"
"""


class OnSpark(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        os.environ.pop("AWS_PROFILE", None)
        os.environ.update(
            AWS_EC2_METADATA_DISABLED="true",
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY="test",
            AWS_REGION="us-east-1",
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
            SPARK_HOME=str(Path(pyspark.__file__).parent),
            SPARK_SCALA_VERSION="2.13",
            SPARK_LOCAL_IP="127.0.0.1",
            SPARK_LOCAL_HOSTNAME="127.0.0.1",
            PYSPARK_PYTHON=sys.executable,
        )
        logging.getLogger("werkzeug").setLevel(logging.WARNING)
        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        self.addCleanup(server.stop)
        self.bucket = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket=f"bucket-{port}")
        self.variables = ["--set", f"BUCKET={self.bucket.name}"]

    def call(self, *command):
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=900)

    def succeed(self, *command):
        ended = self.call(*command)
        self.assertEqual(ended.returncode, 0, ended.stdout + ended.stderr[-6000:])
        return ended.stdout

    def submit(self, binary, partitions, topology):
        spark = [Path(os.environ["SPARK_HOME"], "bin/spark-submit"), "--master", "local-cluster[2,1,1024]"]
        spark += ["--conf", "spark.ui.enabled=false", "--conf", "spark.master.rest.enabled=false"]
        launch = [HERE / "launch.py", "--binary", binary, "--partitions", str(partitions)]
        return [*spark, *launch, *self.variables, "--set", "RESULTS=spark", topology]

    def objects(self, prefix):
        return {found.key.removeprefix(prefix): found.get()["Body"].read() for found in self.bucket.objects.filter(Prefix=prefix)}

    def test_killed_tasks_are_retried_and_the_result_is_a_single_process_s(self):
        dice, totals = random.Random(1), collections.Counter()
        for file in range(24):
            events = [(dice.choice(["view", "purchase"]), dice.choice(["PE", "JP", "NO"]), dice.randrange(999)) for _ in range(20_000)]
            text = "kind,country,price\n" + "".join(f"{kind},{country},{price}\n" for kind, country, price in events)
            self.bucket.put_object(Key=f"events/{file}.csv.gz", Body=gzip.compress(text.encode(), 1))
            for kind, country, price in events:
                totals[country] += price if kind == "purchase" else 0
        unlucky, attempts = self.folder / "unlucky", self.folder / "attempts"
        unlucky.write_text(UNLUCKY.format(binary=BINARY, attempts=attempts))

        summary = json.loads(self.succeed(*self.submit(unlucky, 4, HERE / "partial.toml")).splitlines()[-1])
        self.succeed(BINARY, *self.variables, "--set", "RESULTS=single", HERE / "partial.toml")

        self.assertEqual(sorted(attempts.read_text().split()), ["0/4", "1/4", "1/4", "2/4", "2/4", "3/4"])
        self.assertEqual(summary["stats"]["read"], 480_000)
        purchases = [
            {key: gzip.decompress(body) for key, body in self.objects(f"{results}/purchases/").items()}
            for results in ("spark", "single")
        ]
        self.assertEqual(len(purchases[0]), 24)
        self.assertTrue(purchases[0] == purchases[1])
        spark, single = [
            sorted(self.succeed(BINARY, *self.variables, "--set", f"RESULTS={results}", HERE / "merge.toml").splitlines())
            for results in ("spark", "single")
        ]
        self.assertEqual(spark, single)
        self.assertEqual({row.split(",")[0]: int(row.split(",")[2]) for row in spark[:-1]}, totals)

    def test_files_left_on_an_executor_fail_the_job(self):
        self.bucket.put_object(Key="events/0.csv.gz", Body=gzip.compress(b"kind,country,price\npurchase,PE,1\n"))
        topology = self.folder / "no-upload.toml"
        topology.write_text((HERE / "partial.toml").read_text().split('[[output]]\nname = "FileWriter"\nfrom')[0])
        ended = self.call(*self.submit(BINARY, 1, topology))
        self.assertNotEqual(ended.returncode, 0)
        self.assertIn("was not uploaded", ended.stdout + ended.stderr)


if __name__ == "__main__":
    unittest.main()
