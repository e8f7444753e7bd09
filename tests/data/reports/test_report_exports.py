"""A report as files: the downloads, and `gridboard report`."""

import csv
import io
import re
import zipfile
from datetime import datetime

import pytest
from python_calamine import CalamineWorkbook

from app import create_app
from data.core.settings import Settings
from tests.data.reports.test_reports import JUNE, days, table
from tests.support.members import members  # noqa: F401
from tests.support.messages import message
from tests.support.programs import free_port, gridboard

FORMULA, SCRIPT = "=1+1", "<script>alert(1)</script>"
RUNS = "pipeline,run_id,status,start,end,instance\n" + "".join(
    f"etl,{number},{status},{start},{end},fusion\n"
    for number, (status, start, end) in enumerate(
        [
            ("FAILED", "2026-05-10 10:00", "2026-05-10 11:00"),
            ("SUCCEEDED", "2026-05-31 23:00", "2026-06-01 01:00"),
            ("FAILED", "2026-06-10 10:00", "2026-06-10 11:00"),
            ("KILLED", "2026-06-11 10:00", "2026-06-11 11:00"),
            ("SUCCEEDED", "2026-06-30 23:00", "2026-07-01 01:00"),
        ]
    )
)


@pytest.fixture
def two_months(ingest):
    ingest(table(days("2026-05-01", 31, 8, 2), days("2026-06-01", 30, size=10**15, src=FORMULA, dst=SCRIPT)))


def lines(reply, section):
    rows = csv.DictReader(io.StringIO(reply.text))
    return [row for row in rows if row["section"] == section and not row["step"]]


def test_csv_has_plain_numbers_and_no_formula(two_months, client):
    reply = client.get(f"/reports.csv?{JUNE}")
    [total] = lines(reply, "total")
    assert [total[name] for name in ("efficiency", "previous_efficiency", "target")] == ["0.9", "0.8", "0.9"]
    assert (total["bytes"], total["start"]) == (str(30 * 10**15), "2026-06-01T00:00:00Z")
    assert {line["name"] for line in lines(reply, "site")} == {"A", "B", f"'{FORMULA}", SCRIPT}
    assert reply.headers["Content-Disposition"] == "attachment; filename=gridboard-report-2026-06.csv"
    assert len(client.get(f"/reports.csv?{JUNE}&section=vo").text.splitlines()) == 2


def test_xlsx_has_real_numbers_and_no_formula(two_months, client):
    content = client.get(f"/reports.xlsx?{JUNE}").data
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    total = dict(zip(*book.get_sheet_by_name("Total", load_merged_cells=False).to_python(), strict=True))
    assert (total["Success rate"], total["Volume (bytes)"], total["Meets target"]) == (0.9, 3e16, True)
    assert datetime.fromisoformat(str(total["From (UTC)"])) == datetime.fromisoformat("2026-06-01")
    assert FORMULA in [row[0] for row in book.get_sheet_by_name("Sites", load_merged_cells=False).to_python()]
    with zipfile.ZipFile(io.BytesIO(content)) as parts:
        assert not any(b"<f>" in parts.read(name) for name in parts.namelist())


def test_html_stands_alone_and_keeps_names_as_text(two_months, client):
    html = client.get(f"/reports.html?{JUNE}").text
    assert "In June 2026, 90.0 % of 300 transfer attempts succeeded" in html
    assert "Without declared downtimes" in html and "&lt;script&gt;" in html
    assert not re.search(r"<script|<link|<img|\b(href|src)=|url\(|@import", html)
    assert not re.search("(?i)availab|reliab", html)
    assert max(map(len, html.splitlines())) < 998


def test_a_pipeline_run_belongs_to_the_period_in_which_it_ended(ingest, client):
    ingest(RUNS)
    [line] = lines(client.get(f"/reports.csv?{JUNE}&vo=atlas"), "pipeline")
    fields = ("name", "succeeded", "failed", "aborted", "efficiency", "previous_efficiency")
    assert [line[field] for field in fields] == ["fusion", "1", "1", "1", "0.5", "0"]
    assert "Does not apply here: VO atlas" in client.get(f"/reports.html?{JUNE}&vo=atlas").text


@pytest.mark.parametrize("format", ["csv", "xlsx", "html"])
@pytest.mark.parametrize("query", ["", "last=4h", "from=1970-01-01", "from=2199-01-01&to=2199-01-31", "vo=none"])
def test_any_window_can_be_exported(load, client, format, query):
    load([message()])
    assert client.get(f"/reports.{format}?{query}").status_code == 200


@pytest.mark.parametrize("query", ["section=everything", "step=fortnight", "from=yesteryear", "view=belle"])
def test_a_bad_parameter_is_named(client, query):
    reply = client.get(f"/reports.csv?{query}")
    assert reply.status_code == 400 and f"{query.split('=')[0]}:" in reply.text


def test_a_public_server_gives_the_report(load, source):
    load([message(), message(error="timed out on /secret/user/file.root")])
    client = create_app(source, Settings(public=True)).server.test_client()
    html = client.get(f"/reports.html?{JUNE}").text
    assert "50.0 % of files got through" in html and "secret" not in html


def test_a_report_without_a_member_says_so(members, tmp_path):  # noqa: F811
    members[0].load([message()])
    upstream = ["--upstream", f"here={members[0].url}", "--upstream", f"gone=http://127.0.0.1:{free_port()}"]
    result = gridboard("report", "--month", "2026-06", "--out", "-", *upstream, cwd=tmp_path)
    assert result.returncode == 1
    assert "No answer from gone" in result.stderr and "No answer from gone" in result.stdout


def test_the_command_writes_the_same_report_with_the_settings_targets(two_months, store, tmp_path):
    (tmp_path / "gridboard.toml").write_text("[reports.vo_targets]\natlas = 95\n")
    arguments = ["--month", "2026-06", "view=atlas", "--url", "https://grid.example/board"]
    result = gridboard("report", *arguments, "--store", store.root, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "gridboard-report-2026-06.html\n", "")
    html = (tmp_path / result.stdout.strip()).read_text()
    assert "which misses the target of 95 % and is 10.0 points above May 2026." in html
    assert re.search(
        r'href="https://grid.example/board/links\?[^"]*vo=atlas[^"]*from=2026-06-01&amp;to=2026-06-30', html
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--month", "2026-13"], "is not a period"),
        (["--month", "2026-Q2"], "is not a month"),
        (["--month", "2026-06", "last=7d"], "only one of"),
        (["--out", "june.pdf"], "print the HTML"),
        (["v0=atlas"], "v0: no such parameter"),
        (["--out", "nowhere/june.csv"], "cannot be written"),
    ],
)
def test_the_command_names_a_mistake(load, store, tmp_path, arguments, cause):
    load([message()])
    result = gridboard("report", *arguments, "--store", store.root, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr
