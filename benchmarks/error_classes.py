"""How many real failures the error classes leave unclassified: `python -m benchmarks.error_classes MESSAGES.tsv`.

The file has the columns `count` and `message`. Exits with 1 if the target is missed.
"""

import argparse
import csv
from collections import Counter
from pathlib import Path

import pyarrow as pa

from benchmarks import harness
from data.feeds.privacy import scrub
from data.store import db
from data.transfers.error_classes import UNCLASSIFIED, with_causes
from data.transfers.error_patterns import with_patterns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=Path)
    with parser.parse_args().messages.open(encoding="utf-8", newline="") as file:
        messages = pa.Table.from_pylist(list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)))
    errors = f"SELECT count::BIGINT AS count, trim({scrub('message')}) AS error, '' AS error_scope FROM sample"
    sql = f"SELECT pattern, cause, side, sum(count) FROM ({with_causes(with_patterns(errors))}) GROUP BY ALL"
    rows = db.rows(sql, sample=messages)
    causes = Counter[str]()
    for _, cause, _, count in rows:
        causes[cause] += count
    print(f"{len(messages):,} messages of {causes.total():,} failures fall to {len(rows):,} patterns.")
    for cause, count in causes.most_common():
        print(f"{count:>9,}  {cause}")
    sideless = sum(count for _, _, side, count in rows if side == UNCLASSIFIED)
    harness.report("Failures with no side", 100 * sideless / causes.total(), "%")
    if not harness.report("Failures with no class", 100 * causes[UNCLASSIFIED] / causes.total(), "%", at_most=2):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
