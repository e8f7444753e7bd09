from urllib.parse import urlencode

from data.core.settings.sections import DEFAULT_VIEWS, ViewSettings
from tests.support.closes import DAY, wlcg
from tests.support.messages import message


def test_a_view_takes_every_technology_that_it_does_not_exclude(load, ingest, query_rows):
    def technologies(view):
        filters = urlencode({"vo": view.vo, "technology": view.technology}, doseq=True)
        return {row["technology"] for row in query_rows("transfers", f"{DAY}&by=technology&{filters}")}

    load([message(vo="cms"), wlcg()])
    ingest("start,end,src,dst,bytes,vo\n2026-06-15,2026-06-16,C,D,5,cms\n")
    assert technologies(DEFAULT_VIEWS["cms"]) == {"fts", "xrootd", "unknown"}
    assert technologies(ViewSettings(title="CMS", vo=["cms"], technology=["!xrootd"])) == {"fts", "unknown"}
