"""Runs one job in DuckDB or Polars, into `out`, and prints the seconds that it took, or nothing if it cannot.

Each peer is told the schema and may write in any order, which is its fastest setting.

usage: peers.py duckdb|polars JOB DATA
"""

import sys
import time
from collections.abc import Callable

from jobs import EVENT_NUMBERS, EVENTS, RATINGS, SALES, WIDE_PADDING

WIDE = EVENTS + [f"x{k}" for k in range(WIDE_PADDING)]
# An nginx line is fastest to read as values between spaces.
LOG = ["ip", "ident", "user", "time", "zone", "request", "status", "bytes", "referer", "agent"]
RFC_3339 = "%Y-%m-%dT%H:%M:%SZ"
LOG_TIME = "[%d/%b/%Y:%H:%M:%S%z]"


def in_duckdb(job: str, data: str) -> Callable[[], object] | None:
    import duckdb

    def csv(names: list[str], numbers: tuple[str, ...] = (), header: bool = False, delim: str = ",", of: str = "files"):
        columns = {name: "BIGINT" if name in numbers else "VARCHAR" for name in names}
        options = f"""auto_detect = false, header = {header}, delim = '{delim}', quote = '"', escape = '"'"""
        return f"read_csv(getvariable('{of}'), columns = {columns}, {options})"

    def to_file(query: str, path: str = "out.csv") -> str:
        return f"COPY ({query}) TO 'out/{path}' (HEADER false);"

    def to_folder(query: str, options: str, folder: str = "out") -> str:
        return f"COPY ({query}) TO '{folder}' (HEADER false, {options});"

    def by(field: str, compression: str = "gzip") -> str:
        return f"PARTITION_BY ({field}), WRITE_PARTITION_COLUMNS true, COMPRESSION '{compression}'"

    def text_of(seconds: str) -> str:
        return f"strftime(make_timestamp({seconds} * 1000000), '{RFC_3339}')"

    def one_country(delim: str) -> str:
        return to_file(f"FROM {csv(RATINGS, header=True, delim=delim)} WHERE country = 'Malaysia'")

    def purchases(table: str) -> str:
        return to_file(f"SELECT id, country, price FROM {table} WHERE kind = 'purchase'")

    zstd = "COMPRESSION zstd, PER_THREAD_OUTPUT true"
    top_ten = f"FROM {csv(RATINGS)} WHERE top_ten IS NOT NULL"
    sales = f"{csv(SALES)} WHERE try_cast(price AS BIGINT)"
    statements = {
        "tutorial": to_folder(top_ten, by("country")),
        "wide": to_folder(f"FROM {csv(WIDE)} WHERE status <> '500'", zstd),
        "transform": to_folder(
            f"""SELECT * REPLACE ({text_of("ts")} AS ts, sha256("user") AS "user", NULL AS ip,
                                  regexp_extract(url, '[?&]utm_source=([^&]*)', 1) AS url)
                FROM {csv(EVENTS, ("ts",))} WHERE kind <> 'view'""",
            zstd,
        ),
        "fanout": to_folder(f"FROM {csv(EVENTS)}", by("campaign")),
        "quoted": one_country(","),
        "aggregate": to_file(
            f"""SELECT {text_of("start")}, * EXCLUDE (start) FROM (
                    SELECT ts // 1800 * 1800 AS start, campaign, count(*), sum(price), max(price)
                    FROM {csv(EVENTS, ("ts", "price"))} GROUP BY ALL)"""
        ),
        "json": purchases(
            "read_ndjson(getvariable('files'), columns = {id: VARCHAR, kind: VARCHAR, country: VARCHAR, price: BIGINT})"
        ),
        "parquet": f"COPY (FROM {csv(EVENTS, EVENT_NUMBERS)}) TO 'out/out.parquet' (COMPRESSION zstd)",
        "one-gzip": to_folder(top_ten, by("country")),
        "tiny-files": to_file(top_ten),
        "all-quoted": one_country(","),
        "semicolons": one_country(";"),
        "partitions": to_folder(f"FROM {csv(SALES)}", by("buyer", "none")),
        "rejects": to_folder(f"FROM {sales} >= 0", "PER_THREAD_OUTPUT true", "out/good")
        + to_folder(f"SELECT concat_ws(',', *COLUMNS(*)) FROM {sales} IS NULL", "PER_THREAD_OUTPUT true", "out/bad"),
        "kilobyte": to_file(f"FROM {csv(RATINGS, header=True)} WHERE stars::DOUBLE >= 1"),
        "parquet-in": purchases("read_parquet(getvariable('files'))"),
        "parquet-groups": to_file(
            "SELECT country, count(*), sum(price) FROM read_parquet(getvariable('files')) GROUP BY ALL"
        ),
        "parquet-report": to_file(
            f"""SELECT {text_of("start")}, * EXCLUDE (start) FROM (
                    SELECT ts // 3600 * 3600 AS start, country, count(*), sum(price * 3 + status),
                           min(price), max(price)
                    FROM read_parquet(getvariable('files')) WHERE kind <> 'view' AND price > 100 GROUP BY ALL)"""
        ),
        "all-unique": to_file(f"SELECT id, count(*) FROM {csv(SALES)} GROUP BY ALL"),
        "many-groups": to_file(f"SELECT buyer, count(*) FROM {csv(SALES)} GROUP BY ALL"),
        "distinct": to_file(f"SELECT country, count(DISTINCT buyer) FROM {csv(SALES)} GROUP BY ALL"),
        "small-sets": to_file(f"SELECT buyer, count(DISTINCT country) FROM {csv(SALES)} GROUP BY ALL"),
        "varied-sets": to_file(f"SELECT buyer, count(DISTINCT price) FROM {csv(SALES)} GROUP BY ALL"),
        "top-ten": to_file(
            "SELECT ip, count(*) AS n FROM read_parquet(getvariable('files')) GROUP BY ALL ORDER BY n DESC, ip LIMIT 10"
        ),
        "logs": to_file(
            f"""SELECT {text_of("start")}, * EXCLUDE (start) FROM (
                    SELECT epoch_ms(strptime("time" || zone, '{LOG_TIME}')) // 3600000 * 3600 AS start, status,
                           count(*), sum(bytes)
                    FROM {csv(LOG, ("bytes",), delim=" ")} GROUP BY ALL)"""
        ),
        "words": to_file(
            f"""SELECT word, count(*) FROM (SELECT unnest(regexp_extract_all(lower(line), '[a-z]+')) AS word
                FROM {csv(["line"], delim="|")}) GROUP BY word"""
        ),
        "dedup": to_folder(f"SELECT DISTINCT ON (review_num) * FROM {csv(RATINGS)}", zstd),
        "lookup": to_file(
            f"""SELECT id, "user", plan FROM {csv(EVENTS)}
                LEFT JOIN {csv(["account", "plan"], header=True, of="accounts")} ON "user" = account"""
        ),
    }[job]
    db = duckdb.connect(config={"preserve_insertion_order": False})
    db.execute("SET enable_progress_bar = false")
    db.execute("SET VARIABLE files = ?", [f"{data}/*"])
    db.execute("SET VARIABLE accounts = ?", [f"{data}/../accounts/0.csv"])
    return lambda: db.execute(statements)


def in_polars(job: str, data: str) -> Callable[[], object] | None:
    import polars as pl
    from polars import col

    files, accounts = f"{data}/*", f"{data}/../accounts/0.csv"

    def csv(names: list[str], numbers: tuple[str, ...] = (), header: bool = False, delim: str = ",", of: str = files):
        schema = {name: pl.Int64 if name in numbers else pl.String for name in names}
        return pl.scan_csv(of, schema=schema, has_header=header, separator=delim)

    def to(frame: pl.LazyFrame, target: object = "out/out.csv", **options: object):
        return frame.sink_csv(target, include_header=False, maintain_order=False, mkdir=True, **options)

    def to_zstd(frame: pl.LazyFrame) -> None:
        to(frame, "out/out.csv.zst", compression="zstd")

    def by(frame: pl.LazyFrame, field: str, **options: object) -> None:
        to(frame, pl.PartitionBy("out", key=field, include_key=True), **options)

    def top_ten() -> pl.LazyFrame:
        return csv(RATINGS).filter(col("top_ten").is_not_null())

    def one_country(delim: str) -> None:
        to(csv(RATINGS, header=True, delim=delim).filter(col("country") == "Malaysia"))

    def purchases(frame: pl.LazyFrame) -> None:
        to(frame.filter(col("kind") == "purchase").select("id", "country", "price"))

    def rejects() -> None:
        sales, price = csv(SALES), col("price").cast(pl.Int64, strict=False)
        bad = sales.filter(price.is_null()).select(pl.concat_str(SALES, separator=","))
        pl.collect_all(
            [to(sales.filter(price >= 0), "out/good/out.csv", lazy=True), to(bad, "out/bad/out.csv", lazy=True)]
        )

    # The level that the processor uses. DuckDB has no such setting for CSV.
    gzip = {"compression": "gzip", "compression_level": 1}
    hour = (col("time") + col("zone")).str.to_datetime(LOG_TIME).dt.truncate("1h")
    json_schema = {"id": pl.String, "kind": pl.String, "country": pl.String, "price": pl.Int64}
    return {
        "tutorial": lambda: by(top_ten(), "country", **gzip),
        "wide": lambda: to_zstd(csv(WIDE).filter(col("status") != "500")),
        "transform": None,  # It has no SHA-256.
        "fanout": lambda: by(csv(EVENTS), "campaign", **gzip),
        "quoted": lambda: one_country(","),
        "aggregate": lambda: to(
            csv(EVENTS, ("ts", "price"))
            .group_by(col("ts") // 1800 * 1800, "campaign")
            .agg(pl.len(), total=col("price").sum(), best=col("price").max())
            .with_columns(pl.from_epoch("ts").dt.strftime(RFC_3339))
        ),
        "json": lambda: purchases(pl.scan_ndjson(files, schema=json_schema)),
        "parquet": lambda: csv(EVENTS, EVENT_NUMBERS).sink_parquet("out/out.parquet", maintain_order=False),
        "one-gzip": lambda: by(top_ten(), "country", **gzip),
        "tiny-files": lambda: to(top_ten()),
        "all-quoted": lambda: one_country(","),
        "semicolons": lambda: one_country(";"),
        "partitions": lambda: by(csv(SALES), "buyer"),
        "rejects": rejects,
        "kilobyte": lambda: to(csv(RATINGS, header=True).filter(col("stars").cast(pl.Float64) >= 1)),
        "parquet-in": lambda: purchases(pl.scan_parquet(files)),
        "parquet-groups": lambda: to(pl.scan_parquet(files).group_by("country").agg(pl.len(), col("price").sum())),
        "parquet-report": lambda: to(
            pl.scan_parquet(files)
            .filter((col("kind") != "view") & (col("price") > 100))
            .group_by(col("ts") // 3600 * 3600, "country")
            .agg(
                pl.len(), cost=(col("price") * 3 + col("status")).sum(), low=col("price").min(), high=col("price").max()
            )
            .with_columns(pl.from_epoch("ts").dt.strftime(RFC_3339))
        ),
        "all-unique": lambda: to(csv(SALES).group_by("id").len()),
        "many-groups": lambda: to(csv(SALES).group_by("buyer").len()),
        "distinct": lambda: to(csv(SALES).group_by("country").agg(col("buyer").n_unique())),
        "small-sets": lambda: to(csv(SALES).group_by("buyer").agg(col("country").n_unique())),
        "varied-sets": lambda: to(csv(SALES).group_by("buyer").agg(col("price").n_unique())),
        "top-ten": lambda: to(
            pl.scan_parquet(files).group_by("ip").len().top_k(10, by=["len", "ip"], reverse=[False, True])
        ),
        "logs": lambda: to(
            csv(LOG, ("bytes",), delim=" ")
            .group_by(hour, "status")
            .agg(pl.len(), col("bytes").sum())
            .with_columns(col("time").dt.strftime(RFC_3339))
        ),
        "words": lambda: to(
            csv(["line"], delim="|")
            .select(col("line").str.to_lowercase().str.extract_all("[a-z]+"))
            .explode("line")
            .group_by("line")
            .len()
        ),
        "dedup": lambda: to_zstd(csv(RATINGS).unique("review_num")),
        "lookup": lambda: to(
            csv(EVENTS)
            .join(csv(["account", "plan"], header=True, of=accounts), left_on="user", right_on="account", how="left")
            .select("id", "user", "plan")
        ),
    }[job]


def main(peer: str, job: str, data: str) -> None:
    if run := {"duckdb": in_duckdb, "polars": in_polars}[peer](job, data):
        start = time.perf_counter()
        run()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
