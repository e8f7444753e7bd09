"""The sites to which a job should not be sent now, for the replica job planner."""

from ..core import clock
from ..query.session import Session
from ..topology.downtimes import Downtimes
from .query import Incidents, incidents


def find_sites_to_avoid(session: Session) -> dict[str, str]:
    """Returns the sites and RSEs whose disks are failing or declared down, each with what follows its name in a remark.

    A few bad files, a slow or silent site, a link and a tape fault stop no job from reading its site's disks.
    """
    found: dict[str, str] = {}
    for incident in reversed(incidents(session.query(Incidents(last="10m")))):  # The worst comes first, and must win.
        conditions = {name.rpartition("_")[2]: value for name, value in incident.conditions.items()}
        if incident.ongoing and incident.kind == "site" and "tape" not in (incident.media, conditions.get("media")):
            names = filter(None, (incident.site, conditions.get("rse")))
            found |= dict.fromkeys(names, f"has an ongoing incident (it {incident.trouble})")
    for row in session.query(Downtimes(last="10m")).records():
        if row["service"] == "disk" and row["start"] <= clock.now() < row["end"]:
            found[row["site"]] = f"has a downtime of {row['host']}" if row["host"] else "has a downtime"
    return found
