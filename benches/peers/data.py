"""Makes the benchmark's data sets. Every value is a function of the seed and of its row's number.

usage: data.py FOLDER SEED SCALE NAME...
"""

import gzip
import os
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import zstandard

from jobs import WIDE_PADDING

COUNTRIES = """Japan, USA, South Korea, Taiwan, Thailand, China, Malaysia, Hong Kong, Indonesia, Singapore, Vietnam, UK,
Philippines, Canada, India, Germany, Mexico, Australia, Netherlands, Nepal, Hungary, Brazil, Poland, Peru, Ghana"""
AGENTS = [
    f"Mozilla/5.0 ({system}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/{version}.0"
    for version in range(140, 120, -1)
    for system in ("Windows NT 10.0; Win64", "Linux; Android 15", "Macintosh")
]
KINDS = ["impression"] * 11 + ["view"] * 5 + ["click"] * 3 + ["purchase"]
START = 1_772_323_200

RATINGS = """SELECT i AS review_num, word(i, 1, 400) AS brand,
    concat(word(i, 2, 3000), CASE WHEN draw(i, 3, 12) = 0 THEN ', ' ELSE ' ' END, word(i, 4, 3000), ' ',
           word(i, 5, 300), ' noodles') AS variety,
    pick(['Pack', 'Bowl', 'Cup', 'Tray'], i, 6) AS style, country(i, 7) AS country, draw(i, 8, 21) / 4 AS stars,
    CASE WHEN draw(i, 9, 64) = 0 THEN concat(2015 + draw(i, 10, 12), ' #', 1 + draw(i, 11, 10)) END AS top_ten"""
EVENTS = f"""SELECT {START} + i // 12 + draw(i, 1, 120) AS ts, lower(hex(noise(i, 2))) AS id, visitor(i) AS "user",
    {KINDS}[1 + draw(i, 4, {len(KINDS)})] AS kind, country(i, 5) AS country, 'c' || draw(i, 6, 1000) AS campaign,
    address(i) AS ip, 'https://shop.example' || page(i) AS url, pick({AGENTS}, i, 11) AS agent, status(i) AS status,
    1 + skewed(i, 13, 50000) AS price"""
LOG_LINES = f"""SELECT concat(address(i), ' - - [',
    strftime(make_timestamp(({START} + i // 12) * 1000000), '%d/%b/%Y:%H:%M:%S'), ' +0100] "GET ', page(i),
    ' HTTP/1.1" ', status(i), ' ', skewed(i, 13, 90000), ' "https://', word(i, 14, 500), '.example/" "',
    pick({AGENTS}, i, 11), '"')"""
UNQUOTED = "HEADER false, QUOTE '', DELIMITER '\t'"


class Maker:
    """Writes queries over the row number `i` to files."""

    def __init__(self, seed: int, scale: float) -> None:
        self.scale = scale
        self.db = duckdb.connect()
        chance = random.Random(seed)
        syllables = [first + second for first in "bdfghklmnprstvz" for second in ("a", "e", "i", "o", "u", "an", "el")]
        words = ["".join(chance.choices(syllables, k=chance.randint(2, 4))) for _ in range(50_000)]
        self.db.execute("SET VARIABLE words = ?", [words])
        # DuckDB copies a list for each vector, so the short one is many times faster to pick from.
        self.db.execute("SET VARIABLE common = ?", [words[:3000]])
        self.db.execute(f"""
            SET enable_progress_bar = false;
            CREATE MACRO noise(i, k) AS hash(xor(i * 512 + k, {chance.getrandbits(62)}));
            CREATE MACRO draw(i, k, n) AS (noise(i, k) >> 1)::BIGINT % n;
            -- From 0 to n - 1, small numbers far more often than large ones.
            CREATE MACRO skewed(i, k, n) AS floor(n * pow(noise(i, k) / pow(2, 64), 3))::BIGINT;
            CREATE MACRO pick(items, i, k) AS items[1 + skewed(i, k, len(items))];
            CREATE MACRO word(i, k, n) AS getvariable('common')[1 + skewed(i, k, n)];
            CREATE MACRO country(i, k) AS pick({[name.strip() for name in COUNTRIES.split(",")]}, i, k);
            CREATE MACRO visitor(i) AS 'u' || skewed(i, 3, 200000);
            CREATE MACRO address(i) AS concat_ws('.', 10, draw(i, 7, 256), draw(i, 15, 256), draw(i, 16, 256));
            CREATE MACRO page(i) AS concat('/', word(i, 8, 2000), '?item=', draw(i, 9, 10000),
                CASE WHEN draw(i, 17, 4) > 0 THEN '&utm_source=' || word(i, 10, 40) END);
            CREATE MACRO status(i) AS pick([200, 204, 302, 404, 500], i, 12);
        """)

    def count(self, number: int) -> int:
        return max(round(number * self.scale), 4)

    def copy(self, select: str, rows: range, path: Path, options: str, number: str = "range") -> None:
        source = f"(SELECT {number} AS i FROM range({rows.start}, {rows.stop}))"
        self.db.execute(f"COPY ({select} FROM {source}) TO ? ({options})", [str(path)])

    def write(
        self, folder: Path, select: str, rows: int, files: int, suffix: str, options: str = "HEADER false", **more: str
    ) -> None:
        """Shares the rows between files, which are compressed as `gzip` and `zstd` do by default."""
        each = self.count(rows // files)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            packing = []
            for file in range(files):
                plain = folder / f"{file}.plain"
                self.copy(select, range(file * each, (file + 1) * each), plain, options, **more)
                packing.append(pool.submit(pack, plain, folder / f"{file}.{suffix}"))
            for packed in packing:
                packed.result()

    def tiny(self, folder: Path) -> None:
        whole, files = folder / "whole", self.count(10_000)
        self.copy(RATINGS, range(files * 40), whole, "HEADER false")
        lines = whole.read_bytes().splitlines(keepends=True)
        whole.unlink()
        for file in range(files):
            (folder / f"{file}.csv").write_bytes(b"".join(lines[file::files]))

    def make(self, name: str, folder: Path) -> None:
        write = self.write
        padding = ", ".join(f"skewed(i, {20 + k}, {10 ** (2 + k % 12)}) AS x{k}" for k in range(WIDE_PADDING))
        sentence = ", ".join(f"getvariable('words')[1 + skewed(i, {k}, 50000)]" for k in range(2, 11))
        text = f"SELECT concat(upper(word(i, 1, 200)), ': ', concat_ws(' ', {sentence}), '.')"
        sales = "SELECT i, visitor(i), country(i, 5), if(draw(i, 1, 2) = 0, 'n/a', draw(i, 2, 50000)::VARCHAR)"
        shops = f"SELECT i, 's' || (i * 7919 % {self.count(50_000)}), country(i, 5), draw(i, 2, 50000)"
        accounts = "SELECT 'u' || (2 * i) AS account, pick(['free', 'team', 'company'], i, 1) AS plan"
        earlier = "if(draw(range, 30, 5) = 0, draw(range, 31, range + 1), range)"
        {
            "ratings": lambda: write(folder, RATINGS, 6_000_000, 8, "csv.gz"),
            "one-gzip": lambda: write(folder, RATINGS, 4_000_000, 1, "csv.gz"),
            "quoted": lambda: write(folder, RATINGS, 6_000_000, 1, "csv", "HEADER true"),
            "all-quoted": lambda: write(folder, RATINGS, 4_000_000, 1, "csv", "HEADER true, FORCE_QUOTE *"),
            "semicolons": lambda: write(folder, RATINGS, 4_000_000, 1, "csv", r"DELIMITER ';', NEW_LINE '\r\n'"),
            "repeats": lambda: write(folder, RATINGS, 2_000_000, 4, "csv.zst", number=earlier),
            "tiny": lambda: self.tiny(folder),
            "kilobyte": lambda: self.copy(RATINGS, range(16), folder / "0.csv", "HEADER true"),
            "events": lambda: write(folder, EVENTS, 2_000_000, 8, "csv.zst"),
            "few-events": lambda: write(folder, EVENTS, 600_000, 8, "csv.zst"),
            "json": lambda: write(folder, EVENTS, 1_600_000, 8, "jsonl.zst", "FORMAT json"),
            "parquet": lambda: write(folder, EVENTS, 4_000_000, 4, "parquet", "FORMAT parquet"),
            "wide": lambda: write(folder, f"{EVENTS}, {padding}", 80_000, 8, "csv.zst"),
            "sales": lambda: write(folder, sales, 4_000_000, 4, "csv"),
            "shops": lambda: write(folder, shops, 200_000, 4, "csv"),
            "accounts": lambda: write(folder, accounts, 100_000, 1, "csv", "HEADER true"),
            "logs": lambda: write(folder, LOG_LINES, 1_500_000, 4, "log", UNQUOTED),
            "text": lambda: write(folder, text, 1_000_000, 4, "txt", UNQUOTED),
        }[name]()


def pack(plain: Path, target: Path) -> None:
    opener = {".gz": lambda path, mode: gzip.open(path, mode, compresslevel=6), ".zst": zstandard.open}
    if target.suffix not in opener:
        plain.rename(target)
        return
    with plain.open("rb") as source, opener[target.suffix](target, "wb") as sink:
        shutil.copyfileobj(source, sink, 1 << 20)
    plain.unlink()


def main(root: str, seed: str, scale: str, *names: str) -> None:
    maker = Maker(int(seed), float(scale))
    for name in names:
        print(f"making {name}", file=sys.stderr)
        unfinished = Path(root, ".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        maker.make(name, unfinished)
        unfinished.rename(Path(root, name))


if __name__ == "__main__":
    main(*sys.argv[1:])
