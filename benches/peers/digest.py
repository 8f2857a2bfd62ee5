"""Prints the number of records below a folder, and a checksum of their values and of the folders that they are in.

Neither depends on the order of records, on how they are shared between the files of a folder, or on quoting.

usage: digest.py FOLDER
"""

import csv
import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote
from zlib import crc32

import zstandard


def lines(path: Path) -> Iterator[bytes]:
    if path.suffix == ".parquet":
        import polars

        table = polars.read_parquet(path)
        types = str(table.dtypes).replace(",", "").encode()
        yield from (line + b"," + types for line in table.write_csv(include_header=False).encode().splitlines())
        return
    with path.open("rb") as file:
        magic = file.peek(2)[:2]
        if magic == b"\x28\xb5":
            yield from io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))
        else:
            yield from gzip.open(file) if magic == b"\x1f\x8b" else file


def main(root: str) -> None:
    count = total = 0
    for path in filter(Path.is_file, Path(root).rglob("*")):
        # The peers name a folder `country=South%20Korea`.
        folder = crc32(unquote(str(path.parent.relative_to(root))).split("=")[-1].encode())
        for values in csv.reader(line.decode() for line in lines(path)):
            count += 1
            total += crc32("\0".join(values).encode(), folder)
    print(count, total)


if __name__ == "__main__":
    main(*sys.argv[1:])
