"""Simulated XRootD closes, EOS reports and ALICE rates, on the simulated grid's sites.

Each hour is drawn on its own, so a range gives the same messages however it is cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from ..core.clock import Window
from ..feeds import alice
from . import demand
from .grid import HOUR, Grid, choose, to_milliseconds
from .network import VOS, links, site_domains, sites
from .text import fill, hexadecimal, pick

_ROOTS = ["/rucio/data25_13p6TeV", "/store/data/Run2025C", "/LHCb/Collision25"]  # by VO
_LOCAL = 0.7  # the share of XRootD clients that read at their own site
_ALICE_SITES = 6

_XROOTD = """
{{"unique_id":"{id}","start_time":{start},"end_time":{end},"operation_time":{seconds},
"server_host":"xrootd{server}.{server_domain}","server_domain":"{server_domain}","server_site":"",
"client_host":"wn{client}.{client_domain}","client_domain":"{client_domain}","ipv6":false,"fallback":true,
"vo":"{vo}","user":"robot","user_dn":"/DC=org/DC=example/CN=Simulated {vo} robot","user_protocol":"xroot",
"app_info":"simulated","file_lfn":"{path}","file_size":{size},"read_bytes":{read},"read_bytes_at_close":{read},
"read_single_bytes":{single},"read_vector_bytes":{vector},"write_bytes":{written},"write_bytes_at_close":{written},
{statistics},"metadata":{{"producer":"cms","type":"aaa-ng","timestamp":{end}}}}}
""".replace("\n", "").replace(
    "{statistics}",
    ",".join(
        f'"{kind}_{figure}":0'
        for kind in ("read", "read_single", "read_vector", "write")
        for figure in ("operations", "min", "max", "average", "sigma")
    ),
)
_EOS = """
log={id}&path=/eos/{vo}{path}&fstpath=/data01/0001/{file}&ruid=1000&rgid=1000&td=robot.81:510@wn{client}
&host=st-{server}.{server_domain}&lid=1048850&fid={file}&fsid={server}&ots={ots}&otms={otms}&cts={cts}&ctms={ctms}
&nrc=0&nwc=0&rb={single}&rb_min=0&rb_max=0&rb_sigma=0.00&rv_op=0&rvb_min=0&rvb_max=0&rvb_sum={vector}&rvb_sigma=0.00
&rs_op=0&rsb_min=0&rsb_max=0&rsb_sum={vector}&rsb_sigma=0.00&rc_min=0&rc_max=0&rc_sum=0&rc_sigma=0.00&wb={written}
&wb_min=0&wb_max=0&wb_sigma=0.00&sfwdb=0&sbwdb=0&sxlfwdb=0&sxlbwdb=0&nfwds=0&nbwds=0&nxlfwds=0&nxlbwds=0&rt=0.00
&rvt=0.00&wt=0.00&osize={size}&csize={size}&sec.prot=gsi&sec.name=robot&sec.host=wn{client}.{client_domain}
&sec.vorg=&sec.grps=&sec.role=&sec.info=/DC=org/DC=example/CN=Simulated {vo} robot&sec.app=simulated
""".replace("\n", "")


@dataclass(frozen=True)
class StorageLoad:
    per_day: int  # closes, on average
    servers: int = 6  # at each site
    clients: int = 500  # machines at each site


def xrootd(grid: Grid, traffic: StorageLoad, window: Window) -> Iterator[bytes]:
    """Yields the closes of ATLAS's and CMS's jobs in the WLCG format. Most run at the site that has their input."""
    table = links(grid)[links(grid)["vo"] < 2]
    for random, end, kept in _draw_hours(grid, "xrootd", traffic, window):
        link = table[choose(random, np.cumsum(table["weight"]), len(end))]
        client = np.where(random.random(len(end)) < _LOCAL, link["src"], link["dst"])
        yield _render_lines(_XROOTD, _draw_closes(grid, random, traffic, end, link["vo"], link["src"], client), kept)


def eos(grid: Grid, traffic: StorageLoad, window: Window) -> Iterator[bytes]:
    """Yields the reports of the Tier-0's disks, which are read mostly from its own farm."""
    table = links(grid)[(links(grid)["src"] == 0) & (links(grid)["vo"] < len(_ROOTS))]
    for random, end, kept in _draw_hours(grid, "eos", traffic, window):
        link = table[choose(random, np.cumsum(table["weight"]), len(end))]
        client = np.where(random.random(len(end)) < 0.85, 0, link["dst"])
        yield _render_lines(_EOS, _draw_closes(grid, random, traffic, end, link["vo"], link["src"], client), kept)


def _draw_hours(
    grid: Grid, purpose: str, traffic: StorageLoad, window: Window
) -> Iterator[tuple[np.random.Generator, np.ndarray, np.ndarray]]:
    """Yields for each hour its random generator, the times of its closes, and which of those are in the window."""
    first, last = to_milliseconds(window.start), to_milliseconds(window.end)
    for hour in range(first // HOUR, (last - 1) // HOUR + 1):
        random = grid.random(purpose, hour)
        count = random.poisson(traffic.per_day * demand.busyness(grid, hour * HOUR) / 24)
        end = hour * HOUR + np.sort(random.integers(HOUR, size=count))
        if (kept := (end >= first) & (end < last)).any():
            yield random, end, kept


def _draw_closes(
    grid: Grid,
    random: np.random.Generator,
    traffic: StorageLoad,
    end: np.ndarray,
    vo: np.ndarray,
    server_site: np.ndarray,
    client_site: np.ndarray,
) -> dict[str, Any]:
    count, domains = len(end), site_domains(grid)
    is_write = (random.random(count) < 0.12) & (server_site == client_site)
    # Output is written once, and a few inputs are read over and over.
    file = np.where(is_write, random.integers(10**9, 10**10, count), np.exp(random.uniform(2, 20, count))).astype(int)
    size = 200_000_000 + file * 654_435_761 % 3_000_000_000
    read = (size * random.beta(0.6, 1.2, count) + 1000).astype(int) * ~is_write
    vector = (read * random.random(count)).astype(int)
    start = end - (1000 * random.lognormal(5.5, 1, count)).astype(int)
    name = {"root": pick(_ROOTS, vo), "folder": hexadecimal(file, "xx/xx"), "name": hexadecimal(file, "x" * 20)}
    return {
        "id": hexadecimal(random.integers(2**62, size=count), "xxxxxxxx-xxxx-4xxx-axxx-xxxxxxxxxxxx"),
        "start": start,
        "end": end,
        "seconds": (end - start) // 1000,
        "ots": start // 1000,
        "otms": start % 1000,
        "cts": end // 1000,
        "ctms": end % 1000,
        "server": 1 + file % traffic.servers,
        "server_domain": pick(domains, server_site),
        "client": random.integers(traffic.clients, size=count),
        "client_domain": pick(domains, client_site),
        "vo": pick(VOS, vo),
        "file": file,
        "path": fill("{root}/{folder}/{name}.root", name),
        "size": size,
        "read": read,
        "single": read - vector,
        "vector": vector,
        "written": size * is_write,
    }


def _render_lines(template: str, columns: dict[str, Any], kept: np.ndarray) -> bytes:
    rows = pa.record_batch(columns).filter(pa.array(kept))
    return "".join(fill(template + "\n", rows).to_pylist()).encode()


def alice_rates(grid: Grid, mib_a_second: float, window: Window) -> Iterator[bytes]:
    """Yields the reports of the intervals that end in the window or at its end. The rate is of all sites together."""
    names = [site["alice_name"] for site in sites(grid) if site.get("alice_name")][:_ALICE_SITES]
    shares = 1 / np.arange(1, len(names) + 1)
    step = alice.INTERVAL_SECONDS * 1000
    for time in range(to_milliseconds(window.start) // step * step + step, to_milliseconds(window.end) + 1, step):
        random = grid.random("alice", time // step)
        totals = (
            mib_a_second * demand.busyness(grid, time) * shares / shares.sum() * random.lognormal(0, 0.25, len(names))
        )
        for place, (name, total) in enumerate(zip(names, totals.tolist(), strict=True)):
            peer = names[(place + random.integers(1, len(names))) % len(names)]
            rates = {f"{name}_OUT": 0.8 * total, f"{name}_IN": 0.1 * total, f"{peer}_OUT": 0.1 * total}
            rates |= {f"{key}_freq": random.poisson(rate * 0.1) / alice.INTERVAL_SECONDS for key, rate in rates.items()}
            report = {"farm": name, "cluster": alice.CLUSTER, "node": "site", "time": time, "rates": rates}
            yield orjson.dumps(report | {"simulated": True}, option=orjson.OPT_APPEND_NEWLINE)
