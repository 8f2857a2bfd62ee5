"""Each job as a topology, and the comparisons of the processor with itself. `peers.py` has the same jobs."""

import json
from dataclasses import dataclass, field

RATINGS = ["review_num", "brand", "variety", "style", "country", "stars", "top_ten"]
EVENTS = ["ts", "id", "user", "kind", "country", "campaign", "ip", "url", "agent", "status", "price"]
EVENT_NUMBERS = ("ts", "status", "price")
SALES = ["id", "buyer", "country", "price"]
WIDE_PADDING = 389


@dataclass(frozen=True)
class Job:
    about: str
    # The data set in `${DATA}`, then any others, which are beside it.
    data: tuple[str, ...]
    topology: str
    # Whether the peers' times include starting Python and importing them.
    from_start: bool = False


@dataclass(frozen=True)
class Variant:
    """A way to run a job's topology."""

    label: str
    cores: int | None = None
    copies: int = 1
    # Whether it runs in the program of twin.rs.
    twin: bool = False
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Pair:
    job: Job
    first: Variant
    second: Variant


def section(heading: str, name: str, keys: str = "", **config: object) -> str:
    return f'{heading}\nname = "{name}"\n{keys}\n' + "".join(
        f"config.{k} = {json.dumps(v)}\n" for k, v in config.items()
    )


def read(names: list[str] | None = None, keys: str = "") -> str:
    fields = f"[fields]\nnames = {json.dumps(names)}\n" if names else ""
    return fields + section("[input]", "List", keys, Files=["${DATA}"])


def apply(name: str, **config: object) -> str:
    return section("[[filter]]", name, **config)


def write(path: str = "out.csv", keys: str = "", **config: object) -> str:
    return section("[[output]]", "FileWriter", keys, PathString=f"out/{path}", Header=False, **config)


LINES = read(keys='format = "lines"')
TOP_TEN = read(RATINGS) + apply("NotNull", Fields=["top_ten"])
BY_COUNTRY = write("{{.country}}/ramens.csv.gz")
ONE_COUNTRY = read() + apply("ClauseFilter", Clause="(country Malaysia)") + write()
PURCHASES = read() + apply("Where", Expr="kind = 'purchase'") + write(Columns=["id", "country", "price"])

JOBS = {
    "tutorial": Job("Keep 1.6% of eight gzip files, in a gzip file a country", ("ratings",), TOP_TEN + BY_COUNTRY),
    "wide": Job(
        "Filter records of 400 columns, zstd to zstd",
        ("wide",),
        read(EVENTS) + apply("ClauseFilter", Clause="(not (status 500))") + write("out.csv.zst"),
    ),
    "transform": Job(
        "Filter, hash, reformat a time and cut a URL, zstd to zstd",
        ("events",),
        read(EVENTS)
        + apply("ClauseFilter", Clause="(not (kind view))")
        + apply("URLParam", SrcField="url", DstField="url", Param="utm_source")
        + apply("Hash", SrcField="user", DstField="user", Function="sha256", Encoding="hex")
        + apply("FormatTime", SrcField="ts", DstField="ts", SrcFormat="unix", DstFormat="RFC3339")
        + apply("ClearFields", Fields=["ip"])
        + write("out.csv.zst"),
    ),
    "fanout": Job("Split into 1,000 gzip files", ("few-events",), read(EVENTS) + write("{{.campaign}}/events.csv.gz")),
    "quoted": Job("Filter one plain file with some quoted fields", ("quoted",), ONE_COUNTRY),
    "aggregate": Job(
        "Count, sum and maximum by campaign and half hour",
        ("events",),
        read(EVENTS)
        + apply(
            "Aggregate",
            Window="30m",
            Time="ts",
            By=["campaign"],
            Values=["count(*) AS n", "sum(price) AS total", "max(price) AS best"],
        )
        + write(),
    ),
    "json": Job("Three columns of 5% of JSON lines", ("json",), PURCHASES),
    "parquet": Job(
        "CSV to typed Parquet",
        ("events",),
        read(EVENTS) + write("out.parquet", Columns=[name + ":int" * (name in EVENT_NUMBERS) for name in EVENTS]),
    ),
    "one-gzip": Job("As tutorial, from one gzip stream", ("one-gzip",), TOP_TEN + BY_COUNTRY),
    "tiny-files": Job("Filter 10,000 files of 40 records", ("tiny",), TOP_TEN + write()),
    "all-quoted": Job("As quoted, with every field in quotes", ("all-quoted",), ONE_COUNTRY),
    "semicolons": Job("As quoted, with semicolons and CRLF", ("semicolons",), ONE_COUNTRY),
    "partitions": Job("Split into 50,000 files", ("shops",), read(SALES) + write("{{.buyer}}/sales.csv")),
    "rejects": Job(
        "Set aside the half of the records whose price is no number",
        ("sales",),
        read(SALES)
        + apply("Where", Expr="price >= 0")
        + write("good/out.csv")
        + write("bad/out.csv", 'from = "rejects"', Columns=["record"]),
    ),
    "kilobyte": Job(
        "Filter 1 KB; the peers' start-up counts",
        ("kilobyte",),
        read() + apply("Where", Expr="stars >= 1") + write(),
        from_start=True,
    ),
    "parquet-in": Job("Three columns of 5% of Parquet", ("parquet",), PURCHASES),
    "parquet-groups": Job(
        "Count and sum by country in Parquet",
        ("parquet",),
        read() + apply("Aggregate", By=["country"], Values=["count(*) AS n", "sum(price) AS total"]) + write(),
    ),
    "parquet-report": Job(
        "Filter Parquet, and compute four figures by hour and country",
        ("parquet",),
        read()
        + apply("Where", Expr="kind <> 'view' AND price > 100")
        + apply(
            "Aggregate",
            Window="1h",
            Time="ts",
            By=["country"],
            Values=["count(*) AS n", "sum(price * 3 + status) AS cost", "min(price) AS low", "max(price) AS high"],
        )
        + write(),
    ),
    "all-unique": Job(
        "Count by 4 million keys, which spill to disk",
        ("sales",),
        read(SALES) + apply("Aggregate", By=["id"], Values=["count(*) AS n"]) + write(),
    ),
    "many-groups": Job(
        "Count by 200,000 buyers",
        ("sales",),
        read(SALES) + apply("Aggregate", By=["buyer"], Values=["count(*) AS n"]) + write(),
    ),
    "distinct": Job(
        "Count each country's distinct buyers",
        ("sales",),
        read(SALES) + apply("Aggregate", By=["country"], Values=["count(DISTINCT buyer) AS n"]) + write(),
    ),
    "small-sets": Job(
        "Count each buyer's distinct countries",
        ("sales",),
        read(SALES) + apply("Aggregate", By=["buyer"], Values=["count(DISTINCT country) AS n"]) + write(),
    ),
    "varied-sets": Job(
        "Count each buyer's distinct prices, which spill to disk",
        ("sales",),
        read(SALES) + apply("Aggregate", By=["buyer"], Values=["count(DISTINCT price) AS n"]) + write(),
    ),
    "top-ten": Job(
        "The ten commonest of 3.5 million addresses in Parquet, which spill to disk",
        ("parquet",),
        read() + apply("Aggregate", By=["ip"], Values=["count(*) AS n"], OrderBy=["n DESC"], Limit=10) + write(),
    ),
    "logs": Job(
        "Requests and bytes by hour and status in nginx logs",
        ("logs",),
        LINES
        + apply("Parse", Preset="nginx")
        + apply("Aggregate", Window="1h", Time="time", By=["status"], Values=["count(*) AS n", "sum(bytes) AS sent"])
        + write(),
    ),
    "words": Job(
        "Count words",
        ("text",),
        LINES
        + apply("Explode", Value="regexp_extract_all(lower(line), '[a-z]+') AS word")
        + apply("Aggregate", By=["word"], Values=["count(*) AS n"])
        + write(),
    ),
    "dedup": Job(
        "Drop repeated records, zstd to zstd",
        ("repeats",),
        read(RATINGS) + apply("Dedup", Fields=["review_num"]) + write("out.csv.zst"),
    ),
    "lookup": Job(
        "Join with a table of 100,000 rows",
        ("events", "accounts"),
        read(EVENTS)
        + apply("Lookup", File="${DATA}/../accounts/0.csv", On=["user = account"], Add=["plan"])
        + write(Columns=["id", "user", "plan"]),
    ),
}

TWINS = Job(
    "Slice and NotNull on one plain file",
    ("quoted",),
    read()
    + apply("${SLICE:-Slice}", Src="variety", Dst="variety", EndIdx=8)
    + apply("${NOT_NULL:-NotNull}", Fields=["top_ten"])
    + write(),
)
OWN_FILTERS = Variant("custom filters", twin=True, variables={"SLICE": "OwnSlice", "NOT_NULL": "OwnNotNull"})

PAIRS = {
    "custom-filter": Pair(TWINS, Variant("built-in filters", twin=True), OWN_FILTERS),
    **{
        f"{name}-cores": Pair(JOBS[name], Variant("two cores", cores=2), Variant("one core", cores=1))
        for name in ("tutorial", "transform", "aggregate")
    },
    **{
        f"{name}-tenfold": Pair(JOBS[name], Variant("usual size"), Variant("ten times the size", copies=10))
        for name in ("tutorial", "transform")
    },
}
