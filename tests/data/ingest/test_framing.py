import json
import random

import pytest

from data.ingest import framing
from data.ingest.framing import MAX_RECORD, Framer, holds_messages
from tests.support.closes import gled, osg, rates, report, wlcg
from tests.support.messages import message

RECORDS = [{"n": number, "text": 'a "}{" [b],\u2028 é\n', "inner": {"hits": [{"x": 1}]}} for number in range(40)]
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
REPLY = {
    "took": 1,
    "_shards": {"total": 99},
    "hits": {"total": {"value": 70}, "hits": RECORDS},
    "aggregations": {"a": {}},
}
LAYOUTS = {
    "lines": "\n".join(LINES) + "\n",
    "windows, blank lines, no last break": "\r\n\r\n".join(LINES),
    "no breaks": "".join(LINES),
    "spool files": "".join(f"CO {line}\x04" for line in LINES),
    "array": json.dumps(RECORDS),
    "array of lines": "[" + ",\n".join(LINES) + "]",
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": " ".join(json.dumps(record, indent="\t") for record in RECORDS),
    "comma first": "\n".join(json.dumps(record, separators=("\n, ", ": ")) for record in RECORDS),
    "search reply": json.dumps(REPLY),
    "indented replies": json.dumps({"took": 1, "responses": [REPLY | {"status": 200}]}, indent=2),
}


def cut(text, piece=1 << 30):
    """Returns the records as the feeds get them, when the text arrives in pieces of this size."""
    framer = Framer()
    found = framer.frames(text[at : at + piece] for at in range(0, len(text), piece))
    rows = [row for frame in found for row in frame.to_pylist()]
    return [(part["line"], part["text"]) for row in rows for part in framer.split(row["text"], row["line"])]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("piece", [7, 101, 1000, 1 << 30])
def test_every_layout_gives_the_same_records_wherever_its_blocks_end(monkeypatch, layout, piece):
    if piece <= 1000:
        monkeypatch.setattr(framing, "MAX_RECORD", 250)
    text = LAYOUTS[layout]
    found = cut(text, piece)
    assert holds_messages(text.encode())
    assert [json.loads(record) for _, record in found] == RECORDS
    assert all("{" in text.split("\n")[line - 1] for line, _ in found)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_cut_record_does_not_take_its_neighbours_with_it(ingest, indent):
    texts = [json.dumps(message(), indent=indent) for _ in range(5)]
    for place in (0, 2, 4):
        texts[place] = texts[place][:130]
    result = ingest("\n".join(texts))
    assert (result.total("loaded"), result.total("set_aside")) == (2, 3)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("count", [2, 3000])  # more than the longest record
def test_lines_that_end_in_a_carriage_return_read_like_any_others(ingest, indent, count):
    texts = ["cut short}", *(json.dumps(message(), indent=indent) for _ in range(count)), '{"cut": ']
    lines = "\n".join(texts).split("\n")
    result = ingest("\r".join(lines).encode())
    assert (result.total("loaded"), [example["line"] for example in result.examples]) == (count, [1, len(lines)])


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (json.dumps(message(note="x" * 5 * MAX_RECORD)), "longer than the limit"),
        ("x" * 5 * MAX_RECORD, "longer than the limit"),
        ('{"a":' * 100_000, "nested too deeply"),
        ('{"a":' + "[" * 100_000 + "]" * 100_000 + "}", "nested too deeply"),
        ('{"a":' + "9" * 10_000 + "}", "absurd number"),
    ],
    ids=["long record", "long line", "open objects", "deep lists", "digits"],
)
def test_input_past_a_limit_is_rejected_as_one_record(ingest, bad, reason):
    result = ingest("\n".join([json.dumps(message()), bad, json.dumps(message())]))
    assert result.total("loaded") == 2
    assert [(example["line"], reason in example["reason"]) for example in result.examples] == [(2, True)]


_JUNK = [
    *(bytes([byte]) for byte in b'{}[]",:&=\\\n\r\x00\x04\xff\xc3'),
    b"\\ud800",
    b"\\u0000",
    b"1e999",
    b'"hits":',
    b"log=",
]


def damaged(chance, text):
    data = bytearray(text.encode())
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([0, 0, 1, 5, 1000])] = chance.choice([b"", *_JUNK])
    return bytes(data)


@pytest.mark.parametrize("seed", range(3))
def test_no_damage_crashes_a_load_or_loses_a_sound_record(ingest, query_rows, seed):
    chance = random.Random(seed)
    makers = [message, wlcg, gled, osg, lambda: rates({"B_OUT": 1.5, "B_OUT_freq": 0.1}), lambda: {"data": report()}]
    indent, lines = [None, 1][seed % 2], []
    for _ in range(300):
        lines.append(damaged(chance, json.dumps(chance.choice(makers)(), indent=indent)))
        lines += [damaged(chance, report().strip()), report(host="disk.sound.example").strip().encode()]
        lines.append(json.dumps(wlcg(server_host="se.sound.example")).encode())
    assert ingest(b"\n".join(lines)).total("set_aside") > 100
    # One technology at a time, since a damaged report may pass for a better witness of a sound record's file.
    for technology, host in ("eos", "disk.sound.example"), ("xrootd", "se.sound.example"):
        [total] = query_rows("transfers", f"from=2026-06-15&to=2026-06-15&technology={technology}&src={host}")
        assert total["unrated"] == 300
