import random
from contextlib import suppress

import pytest

from data.replicas import input_list, tcl
from data.replicas.input_list import InputEntry
from data.replicas.splitting import TclJob, parse_index, write_index
from tests.support.catalogues import run_tcl


def listed(script):
    return [entry.written() for entry in input_list.parse_script(script).entries]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("lappend inputList /a /b\n  input\tadd /c", ["/a", "/b", "/c"]),
        ("# lappend inputList /a\n#input add /b\ninput add /c ;# input add /d", ["/c"]),
        ("# a comment \\\ninput add /a\ninput add /b", ["/b"]),
        ('input add "/a b" {/c $d} /e\\ f; input add /g \\\n   /h', ["/a b", "/c $d", "/e f", "/g", "/h"]),
        ("talkto KanEventInput {\n  # input add /a\n  input add /b\n}", ["/b"]),
        ("module talk BdbEventInput\ninput add /a\nexit", ["/a"]),
        ("set inputList [list /a /b]\nlappend inputList /c", ["/a", "/b", "/c"]),
        ("set inputList {\n /a\n /b\n}\ntalkto In { foreach name $inputList { input add $name } }", ["/a", "/b"]),
        ("input add /a%20b%selectEventSequence=5,1-4,9-9", ["/a%20b%selectEventSequence=1-5,9-9"]),
        (
            "input add /a%selectEventSequence=1-9%rejectEventSequence=3%selectRun=4",
            ["/a%selectRun=4%selectEventSequence=1-2,4-9"],
        ),
        ("input add /a%rejectEventSequence=3-4", ["/a%rejectEventSequence=3-4"]),
        ("exec touch ran\nputs [exec touch ran]\ninput add /a", ["/a"]),
    ],
)
def test_a_tcl_file_is_parsed(script, expected):
    assert listed(script) == expected


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("\ninput add $dir/a", r"line 2: \$dir/a needs the file to be run"),
        ("input add [exec ls]", "needs the file to be run"),
        ("lappend inputList {*}{/a /b}", "needs the file to be run"),
        ("if {$mc} {\n input add /a\n}", "line 1: `if` adds input only when it is run"),
        ("talkto In {\n\n input add {/a\n}", "never closed"),
        ('talkto In {\n\n input add "/a\n}', 'line 3: a " is never closed'),
        ("input add /a\nset inputList {}", "would drop"),
        ("input add /a%selectEventSequence=9-3", "not a range"),
        ("input add /a%selectEventSequence=0-3", "counted from 1"),
        ("talkto In {" * 500 + "input add /a" + "}" * 500, "only when it is run"),
    ],
)
def test_a_list_that_cannot_be_known_is_refused(script, fault):
    with pytest.raises(tcl.TclError, match=fault):
        input_list.parse_script(script)


def test_a_comment_gives_the_events_of_the_next_entry_only():
    script = """
        # 150153/7421040 events selected from 57 on-peak runs, lumi = ~0.0/pb
        lappend inputList /a%selectEventSequence=127754-137753
        # 20/900 events selected
        lappend inputList /b
        # 30/900 events selected
        #lappend inputList /c
        lappend inputList /d"""
    entries = input_list.parse_script(script).entries
    assert [(entry.size, entry.input_events) for entry in entries] == [(10_000, 7421040), (20, 900), (None, None)]


def test_any_name_that_is_written_reaches_tclsh_as_it_is(tmp_path):
    chance = random.Random(1)
    pieces = [*'ab/ \t\n\\{}[]$";#é\x1a\u00a0', "[exit 1]", "{*}", "\\\n"]
    names = ["".join(chance.choices(pieces, k=chance.randint(1, 6))) for _ in range(500)]
    script = input_list.write_script([InputEntry(name, events=1, condalias=name, about=name) for name in names], *names)
    (tmp_path / "names.tcl").write_text(script)
    assert run_tcl(tmp_path, [tmp_path / "names.tcl"]) == [(names[-1], names)]
    assert listed(script) == names


def test_fuzzed_tcl_is_refused_or_read_as_tclsh_reads_it(tmp_path):
    chance, accepted = random.Random(2), {}
    pieces = [*'ab/ \t\\{}[]$";#\n', *"   ", "\\\n", "\\x4", "\\u00e9", "\\101", "{*}", "$v", "\ninput add "]
    pieces += ["\nlappend inputList ", "\ntalkto In {input add ", "}\n", "\n# "]
    for number in range(12_000):
        script = "input add " + "".join(chance.choices(pieces, k=chance.randint(1, 9)))
        with suppress(tcl.TclError):
            if not input_list.parse_script(script).others:
                accepted[tmp_path / f"{number}.tcl"] = script
    for path, script in accepted.items():
        path.write_text(script)
    assert len(accepted) > 3000
    results = zip(accepted.values(), run_tcl(tmp_path, accepted), strict=True)
    assert [(script, ran) for script, ran in results if ran != ("", listed(script))] == []


INDEX = {"0003": ("RAL", "Tier 2"), "0005": ("RAL", "Tier 2"), "0001": ("QMW",)}


@pytest.mark.parametrize(
    "text",
    [
        "RAL, Tier 2 0003, 0005\nQMW 0001\n",
        "RAL, Tier 2\n0003, 0005\n\nQMW\n0001",
        "# made by hand\r\n RAL,Tier 2\t0003 0005 \r\nQMW  0001,\r\n",
        "RAL, Tier 2 0003, 0005 QMW 0001 # its line breaks are lost",
        "RAL,\n  Tier 2 0003,\n  0005\nQMW 0001",
    ],
)
def test_an_index_is_read_however_it_is_laid_out(text):
    assert parse_index(text) == INDEX


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("RAL 0001\nQMW 0001", "line 2: the file 0001 is listed twice"),
        ("0001\nRAL", "no site before it"),
        ("RAL 0001\nQMW", "QMW has no files"),
        ("RAL\nQMW 0001", "RAL, have no files"),
        ("RAL 0001, 2", "2 is not a file's number"),
        ("", "no files"),
    ],
)
def test_a_bad_index_is_refused(text, fault):
    with pytest.raises(ValueError, match=fault):
        parse_index(text)


def test_a_fuzzed_index_is_refused_or_survives_being_written_again():
    chance, accepted = random.Random(3), 0
    pieces = [*", ,\n\t#é7", " ", "\n", "RAL", "QMW", " 0001", " 0002", "0003", " 12345"]
    for _ in range(20_000):
        try:
            files = parse_index("".join(chance.choices(pieces, k=chance.randint(1, 10))))
        except ValueError:
            continue
        accepted += 1
        assert all(files.values())
        assert parse_index(write_index(TclJob(number, sites, []) for number, sites in files.items())) == files
    assert accepted > 1000
