"""Archives, links and encodings give what the plain files would."""

import gzip
import io
import json
import tarfile
import zipfile

import pytest

from data.ingest.inputs import find_files
from tests.support.messages import json_lines, message

SITES = b"site,hosts\nA,a.example\n"


def tar(members, mode="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return content.getvalue()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def messages(count):
    return json_lines(message() for _ in range(count))


@pytest.mark.parametrize(
    "pack",
    [
        tar,
        zipped,
        lambda members: tar(members, "w:xz"),
        lambda members: zipped({"inner.tgz": tar(members, "w:gz")}),
        lambda members: b"".join(tar({name: data}, "w:gz") for name, data in members.items()),
    ],
    ids=["tar", "zip", "tar.xz", "nested", "joined"],
)
def test_every_member_of_an_archive_is_an_input(ingest, pack):
    members = {
        "./one.jsonl": messages(2).rstrip(),
        "june/two.jsonl.gz": gzip.compress(messages(3)),
        "june/sites.csv": SITES,
        "june/notes.txt": b"Nothing to load",
        "june/._sites.csv": b"\0\5\26\7",
        "__MACOSX/june/sites.csv": b"\0\5\26\7",
    }
    report = ingest(pack(members), "archive")
    assert (report.feeds["fts"]["loaded"], report.feeds["topology"]["loaded"]) == (5, 1)
    [example] = report.examples
    assert "/archive/" in example["file"] and example["file"].endswith("/june/notes.txt")


@pytest.mark.parametrize("cut", [100, 512, 700])
def test_a_cut_archive_gives_its_whole_members_and_is_reported(ingest, cut):
    first = messages(2).ljust(1536)
    report = ingest(tar({"one": first, "two": messages(3)})[: 512 + len(first) + cut])
    assert report.total("loaded") == 2
    assert any("cut off" in example["reason"] or "to its end" in example["reason"] for example in report.examples)


def test_a_damaged_member_harms_no_other(ingest):
    report = ingest(zipped({"one": SITES, "two": messages(3)}).replace(b"A,a.example", b"A,b.example"))
    assert (report.feeds["fts"]["loaded"], report.total("loaded")) == (3, 3)
    assert "CRC" in report.examples[0]["reason"]


def test_archives_are_opened_only_so_deep(ingest):
    content = SITES
    for _ in range(4):
        content = zipped({"inner": content})
    assert "3 deep" in ingest(content).examples[0]["reason"]


def test_linked_folders_are_read_once(tmp_path):
    for folder in ("input", "elsewhere"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    for name, target in {"june": "elsewhere", "latest": "elsewhere", "loop": "input", "lost": "nowhere"}.items():
        (tmp_path / "input" / name).symlink_to(tmp_path / target)
    found = [str(path.relative_to(tmp_path)) for path in find_files([tmp_path / "input"])]
    assert found == ["input/file", "input/june/file", "input/lost"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_messages_in_unicode(ingest, query_rows, encoding):
    lines = "".join(json.dumps(message(error="Zürich 😀"), ensure_ascii=False) + "\r\n" for _ in range(2))
    assert ingest(gzip.compress(f"\ufeff{lines}".encode(encoding))).total("loaded") == 2
    assert [row["error"] for row in query_rows("attempts", "from=2026-06-15&to=2026-06-15")] == ["Zürich 😀"] * 2


def test_half_a_surrogate_pair_is_replaced(load, query_rows):
    texts = {"cut \ud83d": "cut \ufffd", "\ude00 😀 \ud83d😀": "\ufffd 😀 \ufffd😀", "\\ud83d \udc00": "\\ud83d \ufffd"}
    assert load([message(error=text) for text in texts]).total("loaded") == 3
    assert {row["error"] for row in query_rows("attempts", "from=2026-06-15&to=2026-06-15")} == set(texts.values())
