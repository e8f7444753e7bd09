"""A simulated catalogue shaped like BaBar's, for the demo and the benchmark."""

from collections.abc import Sequence
from pathlib import Path

from ..store import db

STREAMS = (
    "AllEvents", "BSemiExcl", "BToDlnu", "Charmonium", "DStarToD0Pi", "Dimuon", "InclEta", "InclPhi", "Jpsitoll",
    "Kstargamma", "Tau11", "Tau1N", "TwoPhoton", "XSLBtoXulnu",
)  # fmt: skip

# Randomness comes from hashes, so the same arguments give the same catalogue on any number of threads.
_COLLECTIONS = """
    WITH numbered AS (
        SELECT n, n % len($streams) AS rank, $streams[rank + 1] AS stream, n // len($streams) AS place,
               -- Every tenth collection is its stream's run before, processed again with a newer release.
               place % 10 = 9 AS again, 10000 + place - again::INT AS run,
               least((run - 10000) * len($streams) * 6 // $count, 5)::INT + 1 AS era,
               20000 + (hash(run) % 400000)::BIGINT AS input_events
        FROM range($count) AS numbers(n)
    )
    SELECT stream, run, input_events,
           ['Run1', 'Run2', 'Run3', 'Run4', 'SP3', 'SP4'][era] AS period,
           CASE WHEN again THEN '14.4.0c' ELSE ['10.2.3', '10.3.1a', '12.5.2', '14.3.2', '8.8.0c', '10.3.1a'][era] END
               AS release,
           CASE WHEN again THEN 'V01' ELSE 'V00' END AS tag,
           printf('/store/%sskims/%s/%04d/%s_%08d_%s%s', if(era > 4, 'SP', 'PR'), stream, run // 100, stream, run,
                  release, tag) AS collection,
           if(rank = 0, input_events, input_events * (1 + rank % 7) // 90) AS events,
           events * (2400 + (hash(n) % 900)::BIGINT) AS bytes,
           ['Feb2000', 'Feb2001', 'Dec2002', 'Sep2003', 'Jun2000', 'Oct2001'][era] AS condalias,
           if(hash(run, 'quality') % 40 = 0, 'flawed', 'good') AS quality,
           CASE WHEN rank = 0 THEN 'mini' WHEN rank % 4 = 3 THEN 'pointer' ELSE 'micro' END AS kind
    FROM numbered"""

# Three of the first five sites share each stream's periods, and smaller sites import blocks of runs.
_REPLICAS = """
    WITH chosen AS (
        SELECT collection, copy, (hash(collection, copy) % 1000)::INT AS luck, CASE
            WHEN copy = 0 THEN hash(stream) % 2
            WHEN copy = 1 THEN 2 + hash(stream, period) % 3
            ELSE 5 + (hash(stream) % 997 + hash(stream, run // $block) % greatest(3, len($sites) // 8))
                     % (len($sites) - 5)
        END AS place
        FROM read_parquet($collections), range(3) AS copies(copy)
    )
    SELECT collection, $sites[place::INT + 1] AS site,
           CASE
               WHEN hash(collection) % 300 = 0 THEN 'deleted'
               WHEN copy = 0 THEN if(luck < 700, 'backed up', 'imported')
               WHEN luck < 90 THEN 'selected'
               WHEN luck < 140 THEN 'deleted'
               ELSE 'imported'
           END AS status,
           '/data' || (1 + luck % 4) AS filesystem,
           'root://se.' || lower(site) || '.example.org/' || filesystem || collection AS pfn
    FROM chosen"""


def write(folder: Path, count: int, sites: Sequence[str], streams: Sequence[str] = STREAMS) -> list[Path]:
    """Writes the two tables: `count` collections, with three replicas each at six or more sites."""
    collections, replicas = folder / "collections.parquet", folder / "replicas.parquet"
    db.write(_COLLECTIONS, collections, count=count, streams=list(streams))
    db.write(_REPLICAS, replicas, collections=collections, sites=list(sites), block=max(count // len(streams) // 40, 1))
    return [collections, replicas]
