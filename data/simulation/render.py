"""Simulated attempts as the completion messages of FTS 3.14."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .failures import FAILURES
from .grid import Grid
from .records import STATES, describe
from .slots import BEGAN, COPIED, RETRY_MAX, batches
from .text import fill, hexadecimal, pick

# No simulated text holds a quote or a backslash, so nothing needs escaping.
_MESSAGE = """
{{"tr_id":"{minute}__{src_host}__{dst_host}__{file_id}__{job_id}","job_id":"{job_id}","file_id":{file_id},
"endpnt":"{instance}","vo":"{vo}","activity":"{activity}","src_srm_v":"","dest_srm_v":"",
"src_url":"davs://{src_host}:443{path}","dst_url":"davs://{dst_host}:443{path}",
"src_hostname":"{src_host}","dst_hostname":"{dst_host}","src_se":"davs://{src_host}",
"dst_se":"davs://{dst_host}","protocol":"davs","src_site_name":"","dst_site_name":"",
"t_channel":"{src_host}__{dst_host}","channel_type":"urlcopy",
"tr_timestamp_start":{start},"tr_timestamp_complete":{end},
"timestamp_tr_st":{copy_start},"timestamp_tr_comp":{copy_end},
"timestamp_chk_src_st":0,"timestamp_chk_src_ended":0,"timestamp_checksum_dest_st":0,
"timestamp_checksum_dest_ended":0,"time_srm_prep_st":0,"time_srm_prep_end":0,"time_srm_fin_st":0,
"time_srm_fin_end":0,"transfer_time":{copy_time},"operation_time":{operation_time},"throughput":{throughput},
"f_size":{size},"file_size":{size},"tr_bt_transfered":{moved},"nstreams":1,"t_timeout":21600,
"chk_timeout":1800,"buf_size":0,"tcp_buf_size":0,"block_size":0,
"t_final_transfer_state":"{state}","t_final_transfer_state_flag":{flag},"t_error_code":{code},
"tr_error_scope":"{scope}","t_failure_phase":"{phase}","tr_error_category":"{category}",
"t__error_message":"{error}","retry":{retry},"retry_max":{retry_max},"is_recoverable":{recoverable},
"job_state":"UNKNOWN","job_m_replica":false,"job_multihop":false,"transfer_lasthop":false,
"is_archiving":false,"ipver":"ipv6","transfer_type":"3rd pull","auth_method":"certificate",
"user_dn":"/DC=org/DC=example/CN=Simulated {vo} robot",
"file_metadata":{{"request_id":"{request_id}","scope":"{vo}","name":"{name}","activity":"{activity}",
"request_type":"transfer","src_rse":"{src}_DATADISK","dst_rse":"{dst}_DATADISK","src_type":"DISK",
"dst_type":"DISK","filesize":{size},"adler32":"{checksum}"}},
"job_metadata":{{"issuer":"rucio","multi_sources":false,"simulated":true}}}}
""".replace("\n", "")


def messages(grid: Grid, start: datetime, end: datetime) -> Iterator[bytes]:
    """The attempts that ended in `[start, end)` as JSON Lines, in chunks of whole lines of under 32 MB."""
    for batch in batches(grid, start, end):
        columns = describe(grid, batch) | _timings(batch) | _outcomes(batch)
        columns["name"] = pc.list_element(pc.split_pattern(columns["path"], "/", max_splits=1, reverse=True), 1)
        columns["request_id"] = hexadecimal(batch["file"] ^ batch["job"], "x" * 32)
        lines = fill(_MESSAGE + "\n", columns)
        # Arrow keeps a column's strings end to end, which is already the file.
        yield lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()].to_pybytes()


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
    return {
        **{
            field: pick([getattr(entry, field) for entry in FAILURES], failure)
            for field in ("code", "scope", "phase", "category")
        },
        "flag": pick([{"Ok": 1, "Error": 0, "Abort": -1}[state] for state in STATES], failure),
        "moved": batch["size"] * COPIED[failure],
        "recoverable": pick([entry.cause not in ("", "user") for entry in FAILURES], failure),
        # FTS fills these two only on a failure.
        "retry": batch["retry"] * (failure > 0),
        "retry_max": RETRY_MAX * (failure > 0),
    }
