"""Checks each case in cases.json, a CSV file or one column of it, against DuckDB's answer to a query."""

import csv
import datetime
import decimal
import functools
import json
import math
import sys

import duckdb

db = duckdb.connect(config={"threads": 1})
db.execute("""CREATE TABLE records AS FROM read_csv('in/*.csv', header = true, auto_detect = false, columns = {
    id: 'BIGINT', i: 'BIGINT', d: 'DECIMAL(9, 2)', k: 'VARCHAR', s: 'VARCHAR', t: 'TIMESTAMP', j: 'VARCHAR'})""")


@functools.cache
def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def same(ours, theirs):
    if theirs is None or ours == "":
        return ours == "" and theirs in (None, "")
    if isinstance(theirs, bool):
        return ours == str(theirs).lower()
    if isinstance(theirs, float):
        return math.isclose(float(ours), theirs, rel_tol=1e-9, abs_tol=1e-9)
    if isinstance(theirs, (int, decimal.Decimal)):
        return decimal.Decimal(ours) == theirs
    if isinstance(theirs, datetime.datetime):
        seconds, _, fraction = theirs.isoformat().partition(".")
        return ours == f"{seconds}.{fraction}".rstrip("0").rstrip(".") + "Z"
    return ours == str(theirs)


with open("cases.json", encoding="utf-8") as file:
    cases = json.load(file)
refused, wrong = [], []
for case in cases:
    try:
        theirs = db.execute(case["query"]).fetchall()
    except (duckdb.OutOfRangeException, duckdb.ConversionException) as error:
        # Its integers and decimals are narrower than ours.
        refused.append(f"{case['query']}: {error}")
        continue
    ours = [[row[case["column"]]] if "column" in case else list(row.values()) for row in rows(case["file"])]
    if len(ours) != len(theirs):
        wrong.append(f"{case['query']}\n  {len(ours)} rows, DuckDB has {len(theirs)}")
    for at, (our, their) in enumerate(zip(ours, theirs)):
        if len(our) != len(their) or not all(map(same, our, their)):
            wrong.append(f"{case['query']}\n  row {at}: {our}, DuckDB has {their}")
            break
if len(refused) > len(cases) // 20:
    wrong += refused
if wrong:
    sys.exit(f"{len(wrong)} of {len(cases)} differ:\n" + "\n".join(sorted(wrong, key=len)[:20]))
