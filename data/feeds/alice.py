"""ALICE's traffic between sites: MonALISA's rates, in a JSON form of our own, since none is public."""

from ..transfers.write import records
from . import labels, record
from .closes import milliseconds
from .feed import LOAD, SKIP, MessageFeed

TECHNOLOGY = "alice"
CLUSTER = "XrdServers_Aggregate"
INTERVAL_SECONDS = 120  # as MonALISA reports
MIB = 2**20
_MAX_INTERVAL_SECONDS = 3600
_MAX_CLOSES = 10**9  # A record counts them in 32 bits.

_FIELDS = {
    **dict.fromkeys(("farm", "cluster", "node", "time", "interval", "simulated"), "VARCHAR"),
    "rates": "MAP(VARCHAR, VARCHAR)",
}
_RECORD = record.columns(
    identity="lower(concat_ws('|', 'alice', farm, peer, inwards, end_ms))",
    start_ms="start_ms",
    end_ms="end_ms",
    technology=TECHNOLOGY,
    src="src",
    dst="dst",
    instance=labels.label(labels.instance("$instance"), "'MonALISA'"),
    vo="'alice'",
    activity="if(inwards, 'write', 'read')",
    protocol="'root'",  # The rates are those of XRootD servers.
    unrated="closes",
    bytes="bytes",
    simulated="simulated IS NOT DISTINCT FROM 'true'",
)

_SQL = f"""
    WITH reports AS (
        SELECT n, trim(farm) AS farm, rates, simulated,
            coalesce({milliseconds("time")}, epoch_ms(try_cast(time AS TIMESTAMPTZ))) AS time_ms,
            try_cast(coalesce("interval", '{INTERVAL_SECONDS}') AS DOUBLE) AS seconds,
            CASE
                WHEN cluster IS DISTINCT FROM '{CLUSTER}' THEN NULL
                WHEN node IS NULL THEN 'node is missing: rates between sites have the node site'
                WHEN node != 'site' THEN '{SKIP}'  -- the other nodes repeat the same traffic
                WHEN coalesce(trim(farm), '') = '' THEN 'farm does not name the site whose storage is reported'
                WHEN NOT {records.plausible_time("time_ms")} THEN 'time is not between the year 2000 and tomorrow'
                WHEN NOT coalesce(seconds BETWEEN 1 AND {_MAX_INTERVAL_SECONDS}, false)
                    THEN 'interval is not a number of seconds from 1 to {_MAX_INTERVAL_SECONDS:,}'
                WHEN rates IS NULL THEN 'rates is not an object that has each name once'
                ELSE '{LOAD}'
            END AS verdict
        FROM messages
    ), pairs AS (
        SELECT n, seconds, unnest(map_entries(rates), recursive := true) FROM reports WHERE verdict = '{LOAD}'
    ), named AS (
        SELECT *, unnest(regexp_extract(key, '^(.+)_(IN|OUT)(_freq)?$', ['peer', 'way', 'freq'])) FROM pairs
    ), entries AS (
        SELECT n, peer, way, freq != '' AS is_count,
            try_cast(value AS DOUBLE) * seconds * if(is_count, 1, {MIB}) AS amount,
            'rates: ' || left(key, 60) || CASE
                WHEN way = '' THEN ' does not end in _IN, _OUT, _IN_freq or _OUT_freq'
                WHEN NOT coalesce(amount BETWEEN 0 AND if(is_count, {_MAX_CLOSES}, {records.LARGEST_SIZE}), false)
                    THEN ' is not a credible number, zero or more'
            END AS fault
        FROM named
    ), faults AS (
        SELECT n, min(fault) AS fault FROM entries WHERE fault IS NOT NULL GROUP BY n
    ), links AS (
        SELECT n, peer, way = 'IN' AS inwards,
            sum(if(is_count, 0, amount))::BIGINT AS bytes,
            sum(if(is_count, amount, 0))::INTEGER AS closes
        FROM entries ANTI JOIN faults USING (n)
        GROUP BY ALL HAVING bytes + closes > 0
    ), records AS (
        SELECT * REPLACE (CASE
                WHEN verdict IS DISTINCT FROM '{LOAD}' THEN verdict
                ELSE coalesce(fault, if(peer IS NULL, '{SKIP}', verdict))
            END AS verdict),
            try_cast(time_ms - seconds * 1000 AS BIGINT) AS start_ms,
            -- The files closed within the interval, so they do not belong to the bin that begins at its end.
            try_cast(time_ms - 1e0 AS BIGINT) AS end_ms,
            {labels.label("nfc_normalize(if(inwards, peer, farm))")} AS src,
            {labels.label("nfc_normalize(if(inwards, farm, peer))")} AS dst
        FROM reports LEFT JOIN faults USING (n) LEFT JOIN links USING (n)
    )
    SELECT n, verdict, {_RECORD} FROM records"""

FEED = MessageFeed(TECHNOLOGY, records.TARGET, _FIELDS, _SQL, signs=(CLUSTER,))
