"""Simulated attempts as text: a table, or the completion messages of FTS 3.14."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .demand import ACTIVITIES, LAST_HOP, TAPE, label
from .failures import CANCELLED, FAILURES
from .grid import Grid
from .network import RUCIO_VOS, site_domains
from .slots import ATTEMPT, BEGAN, COPIED, RETRY_MAX, batches
from .text import fill, fill_each, hexadecimal, pick

TIMESTAMP = pa.timestamp("ms", "UTC")
_DIMENSIONS = [
    *("src", "dst", "src_endpoint", "dst_endpoint", "vo", "instance", "activity", "protocol", "ip_version", "auth"),
    *("src_rse", "dst_rse", "src_media", "dst_media"),
]
_STATES = ["Ok"] + ["Abort" if failure.code == CANCELLED else "Error" for failure in FAILURES[1:]]
# By VO.
_SCOPES = ["mc23_13p6TeV", "cms", "lhcb", "alice"]
_NAMES = [
    "{format}.{dataset}._{number}.pool.root.1",
    "/store/mc/Run3Summer24/Sample{dataset}/{format}/{number}.root",
    "{dataset}_{number}_1.dst",
    "{format}_{number}.root",
]
_PATHS = [
    "/atlas/rucio/mc23_13p6TeV/{folder}/{name}",
    "/cms{name}",
    "/lhcb/MC/2024/{format}/{dataset}/{folder}/{name}",
    "/alice/sim/LHC24/{dataset}/{folder}/{name}",
]
_FORMATS = ["AOD", "RAW", "HITS", "EVNT", "DAOD", "NTUP"]
# The scheduler's share for each activity, where the VO has set shares up: in lower case, or the default one.
_SHARES = [activity.name.lower() if activity.share > 0.05 else "default" for activity in ACTIVITIES]

# No simulated text holds a quote or a backslash, so nothing needs escaping.
_MESSAGE = """
{{"tr_id":"{minute}__{src_endpoint}__{dst_endpoint}__{file_id}__{job_id}","job_id":"{job_id}","file_id":{file_id},
"endpnt":"{instance}","vo":"{vo}","activity":"{share}","src_srm_v":"","dest_srm_v":"",
"src_url":"{src_url}","dst_url":"{dst_url}","src_hostname":"{src_endpoint}","dst_hostname":"{dst_endpoint}",
"src_se":"{protocol}://{src_endpoint}","dst_se":"{protocol}://{dst_endpoint}","protocol":"{protocol}",
"src_site_name":"","dst_site_name":"","t_channel":"{src_endpoint}__{dst_endpoint}","channel_type":"urlcopy",
"tr_timestamp_start":{start},"tr_timestamp_complete":{end},
"timestamp_tr_st":{copy_start},"timestamp_tr_comp":{copy_end},
"timestamp_chk_src_st":0,"timestamp_chk_src_ended":0,"timestamp_checksum_dest_st":0,
"timestamp_checksum_dest_ended":0,"time_srm_prep_st":0,"time_srm_prep_end":0,"time_srm_fin_st":0,
"time_srm_fin_end":0,"transfer_time":{copy_time},"operation_time":{operation_time},"throughput":{throughput},
"f_size":{known_size},"file_size":{known_size},"tr_bt_transfered":{moved},"nstreams":1,"t_timeout":21600,
"chk_timeout":1800,"buf_size":0,"tcp_buf_size":0,"block_size":0,
"t_final_transfer_state":"{state}","t_final_transfer_state_flag":{flag},"t_error_code":{code},
"tr_error_scope":"{error_scope}","t_failure_phase":"{phase}","tr_error_category":"{category}",
"t__error_message":"{error}","retry":{retry},"retry_max":{retry_max},"is_recoverable":{recoverable},
"job_state":"{job_state}","job_m_replica":false,"job_multihop":{multihop},"transfer_lasthop":{last_hop},
"is_archiving":{archiving},"ipver":"{ipver}","transfer_type":"3rd pull","auth_method":"{auth_method}",
"user_dn":"/DC=org/DC=example/CN=Simulated {vo} robot",{metadata},"simulated":true}}}}
""".replace("\n", "")
# Each ends inside `job_metadata`. Metadata is whatever the submitter chooses, and Rucio's has no dataset.
_RUCIO_METADATA = """
"file_metadata":{{"request_id":"{request_id}","scope":"{scope}","name":"{name}","activity":"{activity}",
"request_type":"transfer","src_rse":"{src_rse}","dst_rse":"{dst_rse}","src_type":"{src_type}",
"dst_type":"{dst_type}","filesize":{size},"adler32":"{checksum}"}},
"job_metadata":{{"issuer":"rucio","multi_sources":false
""".replace("\n", "")
_OTHER_METADATA = '"file_metadata":{{"dataset":"{scope}:{dataset}"}},"job_metadata":{{"issuer":"other"'


def attempts(grid: Grid, start: datetime, end: datetime) -> pa.Table:
    """Returns the attempts that ended in `[start, end)`, in that order, with a column for each transfer dimension."""
    found = list(batches(grid, start, end)) or [np.empty(0, ATTEMPT)]
    return pa.concat_tables(pa.table(_describe(grid, batch)) for batch in found)


def messages(grid: Grid, start: datetime, end: datetime) -> Iterator[bytes]:
    """Yields the attempts that ended in `[start, end)` as JSON Lines, in chunks of whole lines of under 32 MB."""
    for batch in batches(grid, start, end):
        columns = _describe(grid, batch)
        columns |= _timings(batch) | _outcomes(batch) | _means(batch, columns)
        lines = fill(_MESSAGE + "\n", columns)
        # Arrow keeps a column's strings end to end, which is already the file.
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()


def _describe(grid: Grid, batch: np.ndarray) -> dict[str, pa.Array]:
    labels = {name: pick(*label(grid, batch, name)) for name in _DIMENSIONS}
    parts = {
        "folder": hexadecimal(batch["name"], "xx/xx"),
        "format": pick(_FORMATS, batch["dataset"] % len(_FORMATS)),
        "dataset": 30_000_000 + batch["dataset"],
        "number": 100_000 + batch["name"] % 900_000,
    }
    name = fill_each(_NAMES, batch["vo"], parts)
    url = labels | {
        "path": fill_each(_PATHS, batch["vo"], parts | {"name": name}),
        "port": pick(["443", "1094"], batch["protocol"]),
    }
    details = {
        "src_url": fill("{protocol}://{src_endpoint}:{port}{path}", url),
        "dst_url": fill("{protocol}://{dst_endpoint}:{port}{path}", url),
        "job_id": hexadecimal(batch["job"], "xxxxxxxx-xxxx-11f0-axxx-xxxxxxxxxxxx"),
        "file_id": pa.array(batch["file"]),
        "checksum": hexadecimal(batch["name"] + batch["size"], "xxxxxxxx"),
    }
    quoted = details | {
        "pool": fill(
            "pool{number}.{domain}", {"number": batch["pool"], "domain": pick(site_domains(grid), batch["src"])}
        ),
        "src_endpoint": labels["src_endpoint"],
        "dst_endpoint": labels["dst_endpoint"],
    }
    return {
        "start": pa.array(batch["start"], TIMESTAMP),
        "end": pa.array(batch["end"], TIMESTAMP),
        **labels,
        "state": pick(_STATES, batch["failure"]),
        "size": pa.array(batch["size"]),
        "retry": pa.array(batch["retry"]),
        "hop": pick([None, "intermediate", "last"], batch["hop"]),
        "error": fill_each([failure.text for failure in FAILURES], batch["failure"], quoted),
        "error_scope": pick([failure.scope for failure in FAILURES], batch["failure"]),
        "name": name,
        **details,
    }


def _timings(batch: np.ndarray) -> dict[str, Any]:
    start, end, began = batch["start"], batch["end"], BEGAN[batch["failure"]]
    copy_start, copy_end = (start + 500) * began, (end - 200) * began
    minutes, minute = np.unique(end // 60_000, return_inverse=True)
    return {
        "minute": pick([f"{time:%Y-%m-%d-%H%M}" for time in minutes.astype("M8[m]").tolist()], minute),
        "start": start,
        "end": end,
        "copy_start": copy_start,
        "copy_end": copy_end,
        "copy_time": copy_end - copy_start,
        "operation_time": end - start,
        "throughput": np.where(began, batch["size"] * 1000 // np.maximum(copy_end - copy_start, 1), -1),
    }


def _outcomes(batch: np.ndarray) -> dict[str, Any]:
    failure = batch["failure"]
    is_size_known = np.array([entry.scope != "SOURCE" for entry in FAILURES])  # FTS asks the source for it
    return {
        **{
            field: pick([getattr(entry, field) for entry in FAILURES], failure)
            for field in ("code", "phase", "category")
        },
        "flag": pick([{"Ok": 1, "Error": 0, "Abort": -1}[state] for state in _STATES], failure),
        "known_size": batch["size"] * is_size_known[failure],
        "moved": batch["size"] * COPIED[failure],
        "recoverable": pick([entry.is_retried for entry in FAILURES], failure),
        # FTS fills these two only on a failure.
        "retry": batch["retry"] * (failure > 0),
        "retry_max": RETRY_MAX * (failure > 0),
    }


def _means(batch: np.ndarray, columns: dict[str, pa.Array]) -> dict[str, Any]:
    """Spells out how each file was sent, and for whom, in FTS's and Rucio's words."""
    uses_rucio = pa.array(batch["vo"] < RUCIO_VOS)
    metadata = columns | {
        "dataset": 30_000_000 + batch["dataset"],
        "request_id": hexadecimal(batch["file"] ^ batch["job"], "x" * 32),
        "scope": pick(_SCOPES, batch["vo"]),
        "src_type": pc.ascii_upper(columns["src_media"]),
        "dst_type": pc.ascii_upper(columns["dst_media"]),
    }
    has_succeeded = batch["failure"] == 0
    job_state = np.where(batch["hop"] == 0, 0, np.where((batch["hop"] == LAST_HOP) & has_succeeded, 2, 1))
    return {
        "share": pc.if_else(uses_rucio, pick(_SHARES, batch["activity"]), columns["activity"]),
        "metadata": pc.if_else(uses_rucio, fill(_RUCIO_METADATA, metadata), fill(_OTHER_METADATA, metadata)),
        "ipver": pick(["ipv4", "ipv6", "unknown"], batch["ip_version"]),
        "auth_method": pick(["certificate", "oauth2"], batch["auth"]),
        "job_state": pick(["UNKNOWN", "ACTIVE", "FINISHED"], job_state),
        "multihop": batch["hop"] > 0,
        "last_hop": batch["hop"] == LAST_HOP,
        "archiving": (batch["dst_area"] == TAPE) & has_succeeded,
    }
