from tests.support.closes import DAY, END, SKIPPED, check, rates

MIB = 2**20


def test_rates_become_volumes_and_closes(load, query_rows):
    message = rates({"Far_Away_OUT": 2.5, "Far_Away_OUT_freq": 0.05, "Far_Away_IN": 1, "Here_OUT": "10"})
    load([message, {"data": message}])
    rows = query_rows("transfers", f"{DAY}&technology=alice&vo=alice&by=src,dst,access")
    assert [(r["src"], r["dst"], r["access"], r["bytes"], r["unrated"], r["efficiency"]) for r in rows] == [
        ("Far_Away", "Here", "remote", 120 * MIB, 0, None),
        ("Here", "Far_Away", "remote", 300 * MIB, 6, None),
        ("Here", "Here", "local", 1200 * MIB, 0, None),
    ]


def test_an_interval_that_ends_with_a_bin_lies_wholly_in_it(load, query_rows):
    load([rates({"B_OUT": 1, "B_OUT_freq": 1}, time="2026-06-15T12:10:00Z")])
    [row] = query_rows("transfers", f"{DAY}&bin=10m")
    assert (f"{row['time']:%H:%M}", row["bytes"], row["unrated"]) == ("12:00", 120 * MIB, 120)


def test_what_two_sites_report_of_one_link_adds_up(load, query_rows):
    load([rates({"B_OUT": 1}, farm="A"), rates({"A_IN": 2}, farm="B")])
    [row] = query_rows("transfers", f"{DAY}&by=src,dst")
    assert (row["src"], row["dst"], row["bytes"]) == ("A", "B", 360 * MIB)


def test_alices_names_for_sites_are_looked_up(load, ingest, query_rows):
    load([rates({"Here_OUT": 1}, farm="CERN")])
    ingest("site,hosts,tier,alice_name\nMY-SITE,,2,here\n")
    [row] = query_rows("transfers", f"{DAY}&by=src,dst,dst_tier")
    assert (row["src"], row["dst"], row["dst_tier"]) == ("CERN-PROD", "MY-SITE", "2")


def test_each_message_is_loaded_whole_or_not_at_all():
    good = {"B_OUT": 1}
    check(
        [
            (rates(good, time=END, interval=60), {"bytes": 60 * MIB}),
            *((rates(good, node=node), SKIPPED) for node in ("sum", "lan_wan", "client_C_class")),
            (rates({}), SKIPPED),
            (rates({"B_OUT": 0}), SKIPPED),
            (rates(good, node=None), "node is missing"),
            (rates(good, farm=" "), "farm"),
            (rates(good, time=5), "time is not"),
            (rates(good, time=-9.2e15, interval=1e300), "time is not"),
            (rates(good, interval=0), "interval"),
            (rates([1]), "rates is not an object"),
            (rates(good | {"C": 1}), "C does not end in"),
            *((rates(good | {"C_IN": bad}), "C_IN is not") for bad in (-1, "fast", None, 1e308, "NaN", {})),
            (rates(good | {"C_IN_freq": 1e9}), "C_IN_freq is not"),
        ]
    )
