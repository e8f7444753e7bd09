"""Real records from other projects. They are not part of this one, so these tests run only beside them."""

import os
from pathlib import Path

import pytest

from data.replicas import input_list
from tests.data.transfers.test_patterns import described
from tests.support.ingest import load_files
from tests.support.programs import ROOT, gridboard

SAMPLES = Path(os.environ.get("SAMPLES", ROOT.parent / "shared" / "samples"))
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no folder of real samples; name one in SAMPLES")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("fts_complete_*", [("INFN-T1", "UAM-LCG2", 1, 0, 10_556_847)]),
        ("gled_*", [("CERN-PROD", "CERN-PROD", 0, 1, 189_272_229)]),
        ("eos_*", [("CERN-PROD", "CERN-PROD", 0, 2, 19_186_114 + 41_276_444)]),
    ],
)
def test_transfers(store, query_rows, names, expected):
    assert load_files(store, sorted(SAMPLES.glob(names))).total("set_aside") == 0
    rows = query_rows("transfers", "from=2016-01-01&to=2020-01-01&by=src,dst")
    assert [(row["src"], row["dst"], row["succeeded"], row["unrated"], row["bytes"]) for row in rows] == expected


def test_real_files_split_into_jobs_with_every_event(store, tmp_path):
    assert load_files(store, [SAMPLES / "agc" / "nanoaod_inputs.json"]).total("loaded") == 787
    (tmp_path / "all.tcl").write_text(gridboard("replicas", "select", "--store", store.root).stdout)
    gridboard(
        "replicas",
        "index",
        tmp_path / "all.tcl",
        "--out",
        tmp_path / "jobs",
        "--events-per-file",
        "1M",
        "--store",
        store.root,
    )
    jobs = [input_list.parse_script(path.read_text()).entries for path in (tmp_path / "jobs").glob("*.tcl")]
    assert sum(entry.size for entries in jobs for entry in entries) == 940_160_174


def test_errors_fall_to_few_patterns():
    _header, *lines = (SAMPLES / "fts_errors_2020.tsv").read_text().splitlines()
    assert 150 < len(set(described(*(line.partition("\t")[2] for line in lines)))) <= 200
