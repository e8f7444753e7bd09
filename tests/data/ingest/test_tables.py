import io
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from data.core.errors import InputError
from data.feeds.table_spec import ColumnSpec, TableSpec
from data.ingest import inputs
from data.ingest.tabular import delimited, formats, read_table

SITES = TableSpec("sites", (ColumnSpec("site", required=True), ColumnSpec("hosts", required=True), ColumnSpec("tier")))
FLOWS = TableSpec(
    "flows",
    (
        ColumnSpec("start", "time", required=True),
        ColumnSpec("src", required=True, blank_ok=True),
        ColumnSpec("bytes", "count", required=True),
        ColumnSpec("failed", "count"),
        ColumnSpec("run_id"),
    ),
)
CLEAN = "start,src,bytes,failed\n2026-06-01T14:00:00Z,CERN,1234,2\n2026-06-30T00:00:00Z,Zürich,5000000,\n"
FIRST, SECOND = datetime(2026, 6, 1, 14, tzinfo=UTC), datetime(2026, 6, 30, tzinfo=UTC)
NAIVE = [moment.replace(tzinfo=None) for moment in (FIRST, SECOND)]
EXPECTED = [
    (NAIVE[0], "CERN", 1234, 2, None, None),
    (NAIVE[1], "Zürich", 5000000, None, None, None),
]


@pytest.fixture(params=[4_000_000, 1], ids=["one block", "a block a line"])
def blocks(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", request.param)


@pytest.fixture
def read(tmp_path):
    def read(content, order=None, specs=(SITES, FLOWS)):
        path = tmp_path / "it's [a] *.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(path, specs, tmp_path / "scratch", order)
        return pq.read_table(table.path).to_pylist(), " | ".join(table.notes)

    return read


def values(rows):
    return [tuple(row[name] for name in ("start", "src", "bytes", "failed", "run_id", "problem")) for row in rows]


def xlsx(merge=None, **sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            if merge:
                sheet.merge_range(merge, "")
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        f"```csv\n{CLEAN}```",
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("start,src,bytes,failed", "Start time,Source,Volume (bytes),Number of failures"),
        CLEAN.replace("start,src", "From,Origin").replace(",2\n", ",2\nFrom,Origin,bytes,failed\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " ,\u00a0"),
        CLEAN.replace("CERN", ' "CERN"'),
        CLEAN.replace("start,src,bytes", '"Start\n(UTC)", SRC ,Bytes'),
        'Flows, "June\n\n' + CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("000,\n", "000\n"),
        CLEAN.replace("000,\n", "000,n/a\n"),
        CLEAN.replace(",2\n", ",2.0\n\ufeffSTART,src,bytes,failed\n# checked, twice\n"),
        CLEAN + "Total,,5001234,2\n",
        CLEAN.replace("1234", '"1,234"').replace("5000000", "5E+06"),
        CLEAN.replace("Z,", " UTC,"),
        CLEAN.replace("T14:00:00Z", "T16:00:00.000000000+02:00"),
        "start;src;bytes;failed\n01.06.2026 14:00;CERN;1.234;2,00\n30.06.2026;Zürich;5.000.000;-\n",
        "failed,bytes,src,start\n2,1234,CERN,6/1/2026 2:00 PM\n,5000000,Zürich,6/30/2026\n",
    ],
)
def test_spellings_of_one_table(read, blocks, content):
    assert values(read(content)[0]) == EXPECTED


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("soon,A,1,0", "start: 'soon'"),
        ("2026-02-30,A,1,0", "start: '2026-02-30'"),
        ("2026-06-01,A,,0", "bytes is blank"),
        ("2026-06-01,A,n/a,0", "bytes: 'n/a'"),
        ("2026-06-01,A,-1,0", "bytes: '-1' is negative"),
        ("2026-06-01,A,0x10,0", "bytes: '0x10'"),
        ("2026-06-01,A,1.234,0", "bytes: '1.234' is ambiguous"),
        ("2026-06-01,A,1,99999999999999999999", "too large"),
        ("2026-06-01,#REF!,1,0", "src: #REF!"),
        ("2026-06-01,A", "bytes is blank"),
        ("2026-06-01,A,1,234,0", "5 cells"),
        ('2026-06-01,"A,1,0', "quotation mark"),
    ],
)
def test_a_bad_row_is_named_and_stops_no_other(read, blocks, row, problem):
    header, first, second = CLEAN.replace("Zürich", '"Zürich"').splitlines()
    rows, _ = read("\n".join(["Title", header, first, "", row, second]))
    assert [row["line"] for row in rows] == [3, 5, 6]
    assert problem in rows[1]["problem"]
    assert rows[1]["text"] == row
    assert values(rows[::2]) == EXPECTED


@pytest.mark.parametrize(("row", "problem"), [("2026-06-01,A,1,234,\n", "5 cells"), ("2026-06-01,A,12", "cut off")])
def test_shifted_and_cut_rows(read, row, problem):
    assert problem in read(CLEAN + row)[0][-1]["problem"]


@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize(
    "cell",
    ["x" * 140_000, '"' + "x, y" * 35_000 + '"', '"' + ("x" * 69 + "\n") * 2000 + '"', '"' + "x" * 5_000_000 + '"'],
    ids=["plain", "quoted", "many lines", "past the limit for a line"],
)
def test_a_huge_cell_costs_only_its_row(read, blocks, before, cell):
    rows, _ = read("site,hosts\n" + "A,a.ch\n" * before + f'B,{cell}\nC,"c.ch"\n')
    assert [row["site"] for row in rows if not row["problem"]] == [*"A" * before, "C"]
    [bad] = [row for row in rows if row["problem"]]
    assert bad["line"] == before + 2 and "longer than the limit" in bad["problem"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["Türkiye", "é", "São Paulo – €"])
def test_the_first_letter_beyond_ascii_may_come_late(read, monkeypatch, encoding, name):
    monkeypatch.setattr(inputs, "BLOCK_BYTES", 1000)
    rows, notes = read(("site,hosts\n" + "A,a.ch\n" * 500 + f"{name},b.ch\n").encode(encoding))
    assert rows[-1]["site"] == name
    assert ("Windows-1252" in notes) == (encoding == "cp1252")


def test_ignored_cells_still_tell_rows_apart(read):
    text = "site,disk,hosts,\nA,1,a.ch,\nA,2,a.ch,\nA,,a.ch,\n"
    for content in text, parquet(site=["A"] * 3, disk=[1, 2, None], hosts=["a.ch"] * 3):
        assert [row["other_cells"] for row in read(content)[0]] == ["1", "2", None]


def test_a_cell_of_several_lines(read, blocks):
    rows, _ = read('site,hosts\nA,"a.ch\nb.ch"\nsite,hosts\nNA,c.na\n')
    assert [(row["line"], row["site"], row["hosts"]) for row in rows] == [
        (2, "A", "a.ch\nb.ch"),
        (5, "NA", "c.na"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "no header"),
        ("start,where,bytes\n", "closest to the flows table, but lacks src"),
        ("site,hosts,Site\n", "site more than once"),
        ("site,hosts\nA,a.ch\nhosts,site\nb.ch,B\n", "line 3 is a second header"),
        ("start,src,bytes\n01/02/2026,A,1\n", "'01/02/2026' is ambiguous.*--dates dmy"),
        ("start,src,bytes\n30/01/2026,A,1\n01/02/2026,A,1\n01/30/2026,A,1\n", "'01/30/2026' the month"),
        ("Start date,Start time,src,bytes\n", "both 'Start date' and 'Start time' could be the column start"),
        (CLEAN.encode("utf-16-le"), "CSV UTF-8"),
        (CLEAN.encode() + b"\x81\x8d\n", "CSV UTF-8"),
        (b"PK\x03\x04 and no more", "workbook cannot be read"),
        (b"PAR1 and no more", "damaged"),
        pytest.param("x" * 5_000_000, "no header", id="long line"),
    ],
)
def test_faults_of_the_whole_file(read, blocks, tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
    assert not list(tmp_path.glob("scratch/*"))


def test_the_order_of_dates_can_be_given(read):
    content = "start,src,bytes\n01/02/2026,A,1\n"
    assert [read(content, order)[0][0]["start"].month for order in ("dmy", "mdy")] == [2, 1]
    with pytest.raises(InputError, match="--dates mdy"):
        read(content + "30/01/2026,A,1\n", "mdy")


def test_other_cells_reveal_a_decimal_comma(read, blocks):
    rows, _ = read("start;src;bytes\n2026-06-01;A;12,000\n2026-06-01;A;1234,000\n")
    assert [row["bytes"] for row in rows] == [12, 1234]


def test_notes(read):
    _, notes = read("start,src,bytes,faild,\n2026-06-01,A,1.2E+12,1,x\nTotal,,1,1,\n")
    assert all(part in notes for part in ("'faild'", "column 5", "1.2E+12", "totals"))
    assert read(CLEAN)[1] == ""


@pytest.mark.parametrize("content", ["site,hosts", "site,hosts\n\n", "site,hosts\n \n,\n"])
def test_a_header_alone(read, content):
    assert read(content) == ([], "")


def test_workbook(read):
    table = [
        [],
        [None, "June"],
        [None, "Start", "Src", "Bytes", "Failed", "Run ID"],
        [None, NAIVE[0], "CERN", 1234, 2],
        [],
        [None, date(2026, 6, 30), "Zürich", "5,000,000"],
        [None, "2026-06-30", None, 1.234, None, 7.0],
    ]
    rows, notes = read(xlsx(Cover=[["Read me"]], Data=table, Empty=[]))
    assert values(rows[:2]) == EXPECTED
    assert [row["line"] for row in rows] == [4, 6, 7]
    assert rows[2]["run_id"] == "7"
    assert "not a whole number" in rows[2]["problem"]
    assert "'Cover'" in notes
    assert "Empty" not in notes


def test_a_merged_label_belongs_to_each_row(read):
    rows, _ = read(xlsx("A2:A3", Sites=[["site", "hosts"], ["A", "a.ch"], [None, "b.ch"]]))
    assert [row["site"] for row in rows] == ["A", "A"]


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_CELLS"])
def test_a_workbook_past_a_limit(read, monkeypatch, limit):
    monkeypatch.setattr(formats, limit, 1)
    with pytest.raises(InputError, match=r"over .* save it as CSV"):
        read(xlsx(Sites=[["site", "hosts"]]))


@pytest.mark.parametrize(
    "columns",
    [
        {"start": pa.array([FIRST, SECOND], pa.timestamp("ns", "Asia/Tokyo"))},
        {"start": pa.array(NAIVE, pa.timestamp("ms"))},
        {"start": [int(FIRST.timestamp()), int(SECOND.timestamp())]},
        {"start": ["1/6/2026 14:00", "30/6/2026"]},
        {"bytes": [1234.0, 5e6], "failed": [2.0, float("nan")]},
        {"bytes": [Decimal("1234.000"), Decimal("5000000.000")]},
        {"src": pa.array([" CERN", "Zürich"]).dictionary_encode(), "extra": [{"a": 1}, None]},
        {"src": [["CERN"], ["Zürich"]], "run_id": [None, None]},
    ],
)
def test_parquet(read, columns):
    plain = {"start": NAIVE, "src": ["CERN", "Zürich"], "bytes": [1234, 5000000], "failed": [2, None]}
    assert values(read(parquet(**plain | columns))[0]) == EXPECTED


@pytest.mark.parametrize("bad", [-1, -1.0, 1.234, float("inf"), 1e20])
def test_a_bad_number_in_parquet(read, bad):
    rows, _ = read(parquet(start=[date(2026, 6, 30)] * 2, src=[1.0, 1.5], bytes=[type(bad)(2**60), bad]))
    assert (rows[0]["start"], rows[0]["src"], rows[0]["bytes"]) == (NAIVE[1], "1", 2**60)
    assert rows[1]["problem"].startswith("bytes: ")


def test_a_slip_does_not_turn_a_thousand_into_one(read, blocks):
    rows, _ = read("start;src;bytes\n2026-06-01;A;1,000\n2026-06-01;A;12,5\n")
    assert "'1,000' is ambiguous" in rows[0]["problem"]
    assert "'12,5' is not a whole number" in rows[1]["problem"]


def test_labels(read):
    rows, notes = read("site,hosts,tier\nA,a.ch\u00a0b.ch,1.10\nB,c.ch,1.2E+15\nTotal,2,\n\n")
    assert [(row["hosts"], row["tier"]) for row in rows] == [("a.ch b.ch", "1.10"), ("c.ch", "1.2E+15")]
    assert "tier: a spreadsheet may have rounded" in notes
