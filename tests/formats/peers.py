"""Writes and checks files with DuckDB and Polars. The one argument names the function to run."""

import csv
import json
import os
import random
import sys
from datetime import date, datetime, timedelta, timezone

import duckdb
import polars as pl

TYPES = {
    "n": ("BIGINT", pl.Int64),
    "few": ("BIGINT", pl.Int64),
    "unique": ("VARCHAR", pl.String),
    "word": ("VARCHAR", pl.String),
    "shifting": ("VARCHAR", pl.String),
    "price": ("DOUBLE", pl.Float64),
    "ok": ("BOOLEAN", pl.Boolean),
    "day": ("DATE", pl.Date),
    "at": ("TIMESTAMP WITH TIME ZONE", pl.Datetime("us", "UTC")),
    "nothing": ("BIGINT", pl.Int64),
    "constant": ("VARCHAR", pl.String),
    "part": ("VARCHAR", pl.String),
}


def typed_rows():
    """Columns that suit a dictionary, that do not, and that stop doing so; in partitions of 1 row to most."""
    dice = random.Random(1)

    def sometimes(value):
        return None if dice.random() < 0.2 else value

    for n in range(24_000):
        yield (
            n * 2**40 - 2**50,
            sometimes(dice.randrange(-300, 300)),
            f"{dice.getrandbits(128):x}",
            dice.choice(["", "é", "zebra", 'a,"b"\n', "😀"]),
            "same" if n < 8000 else f"{n:x<100}",
            sometimes(dice.uniform(-1e6, 1e6)),
            sometimes(dice.random() < 0.5),
            sometimes(date(1960, 1, 1) + timedelta(days=dice.randrange(200) * 100)),
            sometimes(datetime(1969, 1, 1, tzinfo=timezone.utc) + timedelta(microseconds=dice.getrandbits(51))),
            None,
            "x",
            "one" if n == 5 else "few" if n % 1000 == 0 else "São Paulo/Sul",
        )


def write_typed_csv():
    with open("in.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([TYPES, *typed_rows()])


def check_typed_parquet():
    schema = {name: polars_type for name, (_, polars_type) in TYPES.items()}
    expected = pl.DataFrame(list(typed_rows()), schema, orient="row")
    expected.write_parquet("expected.parquet")
    for codec in ("zstd", "gzip", "none"):
        found = pl.read_parquet(f"{codec}/", hive_partitioning=True)
        assert found.schema == expected.schema, found.schema
        assert found.sort("n").equals(expected), codec

        files = f"'{codec}/*/*.parquet'"
        types = {name: kind for name, kind, *_ in duckdb.sql(f"DESCRIBE FROM {files}").fetchall()}
        assert types == {name: kind for name, (kind, _) in TYPES.items()}, types
        for one, other in ((files, "'expected.parquet'"), ("'expected.parquet'", files)):
            assert duckdb.sql(f"SELECT count(*) FROM (FROM {one} EXCEPT ALL FROM {other})").fetchall() == [(0,)]
        used = duckdb.sql(f"SELECT DISTINCT compression FROM parquet_metadata({files})").fetchall()
        assert used == [(codec.upper().replace("NONE", "UNCOMPRESSED"),)], used

    # Readers skip row groups by their bounds, so a wrong one would hide rows.
    files = "'zstd/*/*.parquet'"
    for name, (kind, _) in list(TYPES.items())[:-1]:
        claimed = f"""SELECT min(stats_min_value::{kind})::TEXT, max(stats_max_value::{kind})::TEXT,
            sum(stats_null_count) FROM parquet_metadata({files}) WHERE path_in_schema = '{name}'"""
        actual = f"""SELECT min("{name}")::TEXT, max("{name}")::TEXT, count(*) - count("{name}")
            FROM 'expected.parquet'"""
        assert duckdb.sql(claimed).fetchall() == duckdb.sql(actual).fetchall(), name


def write_parquet():
    duckdb.sql(r"""COPY (SELECT (-8)::TINYINT AS tiny, 4294967295::UINTEGER AS "unsigned",
        18446744073709551615::UBIGINT AS huge, 0.1::FLOAT AS single, 1e300 AS "double", 'nan'::DOUBLE AS nan,
        (-0.05)::DECIMAL(5, 2) AS cents, '-12345678901234567890.123456789'::DECIMAL(38, 10) AS wide, true AS ok,
        'é"' || chr(10) AS "text", 'a\xFF'::BLOB AS "blob", DATE '1969-12-31' AS "day", TIME '12:30:00.5' AS "time",
        TIMESTAMP '2024-02-29 12:00:00' AS "local", '1969-12-31 23:59:59.999999999'::TIMESTAMP_NS AS nanos,
        TIMESTAMPTZ '2024-02-29 12:00:00.25+02' AS utc, UUID '00112233-4455-6677-8899-aabbccddeeff' AS id,
        INTERVAL '14 months 3 days 4.5 seconds' AS span, MAP {1: 'a', 2: NULL} AS "map", NULL AS "none"
        ) TO 'types.parquet'""")

    dice = random.Random(2)

    def value(kind):
        if dice.random() < 0.2:
            return None
        if kind == pl.List:
            return [value(kind.inner) for _ in range(dice.randrange(4))]
        if kind == pl.Struct:
            return {field.name: value(field.dtype) for field in kind.fields}
        return dice.randrange(100) if kind == pl.Int64 else dice.choice(["", "a", "é\\"])

    item = pl.Struct({"name": pl.String, "sizes": pl.List(pl.Int64)})
    schema = {"n": pl.Int64, "word": pl.String, "grid": pl.List(pl.List(pl.Int64)), "order": pl.Struct({"items": pl.List(item)})}
    rows = [{name: value(kind) for name, kind in schema.items()} for _ in range(3000)]
    with open("nested.jsonl", "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    os.mkdir("nested")
    for codec in ("uncompressed", "snappy", "gzip", "lz4", "zstd"):
        pl.DataFrame(rows, schema).write_parquet(
            f"nested/polars-{codec}.parquet", compression=codec, row_group_size=1100, data_page_size=500
        )
    for version in ("V1", "V2"):
        duckdb.sql(f"COPY (FROM 'nested/polars-zstd.parquet') TO 'nested/{version}.parquet' (PARQUET_VERSION {version})")


globals()[sys.argv[1]]()
