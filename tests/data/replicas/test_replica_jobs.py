import re
from collections import Counter
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data.core import clock
from data.core.errors import GridboardError
from data.replicas import input_list, job_sets, splitting
from data.replicas.splitting import parse_index
from tests.support.catalogues import COLLECTIONS, REPLICAS, as_csv, fill, replicas, run_tcl
from tests.support.messages import message
from tests.support.programs import gridboard, missing


@pytest.fixture
def catalogue(store):
    fill(store, COLLECTIONS, REPLICAS)
    return store


@pytest.fixture
def indexed(catalogue, tmp_path):
    """Indexes a script, and returns the result and the folder."""

    def indexed(script, *options, exit_code=0):
        (tmp_path / "tau.tcl").write_text(script)
        out = tmp_path / "jobs"
        return replicas(catalogue, "index", tmp_path / "tau.tcl", "--out", out, *options, exit_code=exit_code), out

    return indexed


def test_select_writes_blocks_by_condition_alias_and_cuts_at_the_requested_number(catalogue):
    assert replicas(catalogue, "select", "--stream", "Tau", "--events", "0.505k").stdout == (
        "# Selected 3 collections, 505/5000 events\n"
        "# Stream Tau\n"
        "\n"
        "set condAlias Dec2002\n"
        "# 300/3000 events, run 3, period Run2, release 10.2.3, tag V00\n"
        "lappend inputList /tau/3\n"
        "\n"
        "set condAlias Feb2000\n"
        "# 100/1000 events, run 1, period Run1, release 10.2.3, tag V00\n"
        "lappend inputList /tau/1\n"
        "# 210/2000 events, run 2, period Run1, release 10.2.3, tag V00\n"
        "lappend inputList /tau/2%selectEventSequence=1-105\n"
    )


def test_select_fails_when_it_cannot_give_what_was_requested(catalogue, monkeypatch):
    assert "The nearest: Tau, Mu" in replicas(catalogue, "select", "-s", "Tua", exit_code=1).stderr
    assert "only 7 of the 8 events" in replicas(catalogue, "select", "-s", "Mu", "--events", 8, exit_code=1).stderr
    monkeypatch.setenv("GRIDBOARD_REPLICAS__SITE", "RHUL")
    assert "Selected 2 collections" in replicas(catalogue, "select", "--local").stderr
    assert "Selected 6 collections" in replicas(catalogue, "select").stderr


def test_from_a_selection_to_files_that_tclsh_runs(catalogue, tmp_path):
    selection = gridboard("replicas", "select", "--stream", "Tau", "--store", catalogue.root).stdout
    (tmp_path / "tau.tcl").write_text(selection + "input add /tau/typo\n")
    out = tmp_path / "jobs"
    done = gridboard(
        "replicas", "index", tmp_path / "tau.tcl", "--out", out, "--events-per-file", 200, "--store", catalogue.root
    )
    assert (done.returncode, done.stderr) == (1, "Held nowhere: /tau/mc-b\nUnknown: /tau/typo\n2 left out.\n")
    assert (out / "index.txt").read_text() == "RAL, RHUL 0001, 0002, 0003\nRAL 0004, 0005\nQMW 0006\n"
    assert run_tcl(tmp_path, sorted(out.glob("tau-*.tcl"))) == [
        ("Dec2002", ["/tau/3%selectEventSequence=1-200"]),
        ("Dec2002", ["/tau/3%selectEventSequence=201-300"]),
        ("Feb2000", ["/tau/1"]),
        ("Feb2000", ["/tau/2%selectEventSequence=1-200"]),
        ("Feb2000", ["/tau/2%selectEventSequence=201-210"]),
        ("Jun2000", ["/tau/mc-a"]),
    ]


def events_of(name, size):
    """Returns the events that a written entry reads, worked out apart from the product's ranges."""
    events = set(range(1, size + 1))
    for verb, ranges in re.findall(r"%(select|reject)EventSequence=([\d,-]+)", name):
        named = {n for first, last in re.findall(r"(\d+)-(\d+)", ranges) for n in range(int(first), int(last) + 1)}
        events = events & named if verb == "select" else events - named
    return events


ROWS = st.fixed_dictionaries(
    {
        "events": st.integers(0, 30),
        "input_events": st.none(),
        "sites": st.sets(st.sampled_from("ABC")).map(sorted),
        "condalias": st.sampled_from([None, "x", "y"]),
    }
)
RANGES = st.lists(st.lists(st.integers(1, 35), min_size=2, max_size=2).map(sorted), min_size=1, max_size=2).map(
    lambda ranges: ",".join(f"{first}-{last}" for first, last in ranges)
)
SUFFIXES = st.just("") | RANGES.map("%selectEventSequence={}".format) | RANGES.map("%rejectEventSequence={}".format)


@settings(max_examples=300)
@given(
    st.dictionaries(st.sampled_from("abcdef"), ROWS, min_size=3),
    st.lists(st.tuples(st.sampled_from("abcdef"), SUFFIXES), min_size=1, max_size=10),
    st.none() | st.integers(1, 40),
    st.booleans(),
)
def test_the_rules_of_an_index(known, listed, most, keep_whole):
    script = "".join(f"lappend inputList {name}{suffix}\n" for name, suffix in listed)
    plan = splitting.plan_jobs(input_list.parse_script(script).entries, known, most, keep_whole)
    texts = job_sets.write_tcl_files("x", plan.jobs)
    lines = texts.pop("index.txt")
    sites = parse_index(lines) if plan.jobs else {}
    assert sorted(texts) == [f"x-{n:04}.tcl" for n in range(1, len(texts) + 1)] == [f"x-{n}.tcl" for n in sorted(sites)]
    assert len(lines.splitlines()) == len(set(sites.values()))

    landed = Counter()
    for number, group in sites.items():
        names = re.findall(r"^lappend inputList (\S+)$", texts[f"x-{number}.tcl"], re.MULTILINE)
        rows = [known[name[0]] for name in names]
        assert {tuple(row["sites"]) for row in rows} == {group}
        aliases = re.findall(r"^set condAlias (\S+)$", texts[f"x-{number}.tcl"], re.MULTILINE)
        assert {row["condalias"] for row in rows} == set(aliases or [None])
        assert len(aliases) <= 1
        events = [(name[0], n) for name, row in zip(names, rows, strict=True) for n in events_of(name, row["events"])]
        assert len(events) <= (most or len(events))
        landed.update(events)

    held = {name for name, row in known.items() if row["sites"]}
    wanted = {(name, n) for name, suffix in listed if name in held for n in events_of(suffix, known[name]["events"])}
    assert landed == Counter(wanted)
    reported = {name for reason, name in plan.left_out if reason in ("Unknown", "Held nowhere")}
    assert reported == {name for name, _ in listed} - held


def test_whole_collections_are_kept_whole_on_request():
    known = {name: {"events": 6, "input_events": None, "sites": ["A"], "condalias": None} for name in "abc"}
    entries = input_list.parse_script("input add a b c").entries
    sizes = [
        [[e.size for e in job.entries] for job in splitting.plan_jobs(entries, known, 10, keep).jobs]
        for keep in (False, True)
    ]
    assert sizes == [[[6, 4], [2, 6]], [[6], [6], [6]]]


def test_a_collection_with_only_replicas_is_sized_by_its_range_or_comment(catalogue, indexed, tmp_path):
    fill(catalogue, "collection,site,status\n/a,X,imported\n/b,X,imported\n/c,X,imported\n")
    script = (
        "# 3/90 events\ninput add /a%selectEventSequence=11-14\n# 4/90 events\ninput add /b%selectRun=7\ninput add /c\n"
    )
    result, out = indexed(script, "--events-per-file=6", exit_code=1)
    assert "Number of events unknown: /c" in result.stderr
    assert [names for _, names in run_tcl(tmp_path, sorted(out.glob("*.tcl")))] == [
        ["/a%selectEventSequence=11-14", "/b%selectRun=7%selectEventSequence=1-2"],
        ["/b%selectRun=7%selectEventSequence=3-4"],
    ]


def test_a_new_set_replaces_the_old_one_and_nothing_else(catalogue, indexed, tmp_path):
    _, out = indexed("input add /tau/1", "--events-per-file=10")
    replicas(catalogue, "jobs", out)
    (out / "notes.txt").write_text("mine")
    indexed("input add /tau/1")
    assert sorted(path.name for path in out.iterdir()) == ["index.txt", "notes.txt", "tau-0001.tcl"]
    (out / "tau-0002.tcl").write_text("mine")
    with pytest.raises(GridboardError, match=r"tau-0002\.tcl is not from an earlier job set"):
        indexed("input add /tau/1", "--events-per-file=10")
    with pytest.raises(GridboardError, match="holds the job set tau"):
        replicas(catalogue, "index", out / "tau-0001.tcl", "--out", out)
    assert (out / "tau-0002.tcl").read_text() == "mine"


def test_a_slip_in_the_size_is_refused_at_once(catalogue, indexed):
    fill(catalogue, "collection,stream,events\n/tau/1,Tau,1000000000000\n")
    with pytest.raises(GridboardError, match="over 100,000 files"):
        indexed("input add /tau/1", "--events-per-file=1")


@pytest.fixture
def htcondor():
    try:
        import classad2
        import htcondor2
    except ImportError:
        missing("htcondor")
    return classad2, htcondor2


def test_brokers_match_only_the_sites_that_hold_the_data(catalogue, indexed, htcondor, monkeypatch):
    classad, condor = htcondor
    fill(catalogue, "site,hosts,resource\nRAL,,BABAR_RAL\nRHUL,,BABAR RHUL\n")
    _, out = indexed("input add /tau/1")
    assert (out / "index.txt").read_text() == "BABAR RHUL, BABAR_RAL 0001\n"
    (out / "index.txt").write_text("BABAR RHUL, ral\n0001\n")
    for language in ("edg", "htcondor", "dirac"):
        replicas(catalogue, "jobs", out / "index.txt", "--format", language, "--executable", "bin/go.sh")
    jdl = classad.ClassAd(f"[{(out / 'tau-0001.jdl').read_text()}]")
    assert (jdl["Executable"], jdl["Arguments"], jdl["InputSandbox"]) == (
        "go.sh",
        "tau-0001.tcl",
        ["bin/go.sh", "tau-0001.tcl"],
    )
    submit = condor.Submit((out / "tau-0001.sub").read_text())
    job = classad.ClassAd(f"[DESIRED_Sites = {submit['MY.DESIRED_Sites']}; Requirements = {submit['requirements']}]")
    for site, holds in {"BABAR_RAL": True, "BABAR RHUL": True, "BABAR": False, "RAL": False, "QMW": False}.items():
        element = classad.ClassAd({"GlueHostApplicationSoftwareRunTimeEnvironment": ["CMS", site]})
        assert element.matches(jdl) == holds
        assert classad.ClassAd({"GLIDEIN_Site": site}).matches(job) == holds
    assert not classad.ClassAd({"Machine": "anywhere"}).matches(job)
    dirac = (out / "tau-0001.dirac.jdl").read_text()
    assert classad.ClassAd(f"[{dirac}]")["Site"] == ["BABAR RHUL", "BABAR_RAL"]
    assert "Requirements" not in dirac


@pytest.mark.parametrize(
    ("line", "options", "fault"),
    [
        ('A")||true||(" 0001', [], "cannot name the site"),
        ("$(Home) 0001", [], "cannot name the site"),
        ("RAL 0001", ["--executable", "a\nqueue 1000"], "may have only letters"),
        ("RAL 0001, 0002", [], r"lists tau-0002\.tcl, which is not beside it"),
    ],
)
def test_text_that_would_change_a_job_file_is_refused(catalogue, indexed, line, options, fault):
    _, out = indexed("input add /tau/1")
    (out / "index.txt").write_text(line)
    with pytest.raises(GridboardError, match=fault):
        replicas(catalogue, "jobs", out, *options)
    assert not list(out.glob("*.sub"))


def test_sites_in_trouble_are_left_out_where_another_has_a_copy(catalogue, indexed, load):
    now, hour = clock.now(), timedelta(hours=1)
    sites = ["RAL", "RHUL", "QMW", "P", "Q", "R"]
    fill(
        catalogue,
        as_csv(("site", "hosts", "resource"), *((site, f"{site}.example", f"BABAR_{site}") for site in sites)),
        as_csv(
            ("site", "start", "end"),
            ("QMW", now - hour, now + hour),
            ("RHUL", now - 2 * hour, now - timedelta(seconds=1)),
        ),
        as_csv(
            ("site", "start", "end", "host", "service"), ("RHUL", now - hour, now + hour, "srm.rhul.example", "tape")
        ),
        "collection,site,status\n/tau/1,QMW,imported\n",
    )
    load(
        message(
            now - timedelta(minutes=minutes),
            src=f"{src}.example",
            dst=f"{dst}.example",
            error="SOURCE down" * (src == "RAL"),
        )
        for minutes in range(1, 60, 3)
        for src in sites
        for dst in sites
        if src != dst
    )
    _, out = indexed("input add /tau/1 /tau/2")

    def desired(*options):
        said = replicas(catalogue, "jobs", out, *options).stderr
        return [
            re.search('Sites = "(.*)"', path.read_text())[1] for path in sorted(out.glob("*.sub"))
        ], said.splitlines()

    assert desired() == (["BABAR_QMW,BABAR_RAL,BABAR_RHUL", "BABAR_RAL"], [])
    assert desired("--avoid-trouble") == (
        ["BABAR_RHUL", "BABAR_RAL"],
        [
            "BABAR_QMW has a downtime, and is left out of 1 job.",
            "BABAR_RAL has an ongoing incident (it fails as a source), and is left out of 1 job.",
            "BABAR_RAL has an ongoing incident (it fails as a source), "
            "and is kept for 1 job whose data is at no healthy site.",
        ],
    )


def test_events_listed_under_a_suffix_and_again_without_it_are_kept_once():
    known = {"a": {"events": 10, "input_events": None, "sites": ["A"], "condalias": None}}
    plan = splitting.plan_jobs(
        input_list.parse_script("input add a%selectRun=1 a%selectEventSequence=1-4").entries, known
    )
    [job] = plan.jobs
    assert [entry.written() for entry in job.entries] == [
        "a%selectRun=1%selectEventSequence=5-10",
        "a%selectEventSequence=1-4",
    ]
    assert plan.remarks() == ["Note: listed more than once, with each event kept once: a"]
