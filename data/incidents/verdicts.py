"""Is it my end or theirs? The answer for one site or link, in a sentence."""

from dataclasses import dataclass

from .incident import Incident


@dataclass(frozen=True)
class Verdict:
    sentence: str
    incident: Incident | None = None


def of_link(incidents: list[Incident], src: str, dst: str) -> Verdict:
    """`incidents` are those that touch the link, worst first."""
    if not incidents:
        return Verdict("No fault found on this link or at either end.")
    # A site that is silent explains no failure.
    incident = min(incidents, key=lambda one: (not one.ongoing, one.kind == "silence", -one.failed_here))
    verb = "is" if incident.ongoing else "was"
    if incident.kind == "silence":
        return Verdict(f"{incident.title}.", incident)
    if incident.kind == "link":
        return Verdict(f"The link itself {verb} at fault, not {src} or {dst} as a whole.", incident)
    if incident.kind == "instance":
        return Verdict(f"The instance {incident.name} {verb} at fault, not {src} or {dst}.", incident)
    end, other = ("source", dst) if incident.involves(src) else ("destination", src)
    cleared = "" if any(one.site and one.involves(other) for one in incidents) else f", not {other}"
    return Verdict(f"The {end}, {incident.site}, {verb} at fault{cleared}.", incident)


def of_site(incidents: list[Incident], site: str) -> Verdict:
    """`incidents` are those that touch the site, worst first."""
    if not incidents:
        return Verdict(f"No fault found at {site}.")
    # The grid's worst fault may explain few of this site's failures.
    incident = min(
        incidents, key=lambda one: (not one.ongoing, not (one.site and one.involves(site)), -one.failed_here)
    )
    verb = "is" if incident.ongoing else "was"
    if incident.kind == "silence":
        return Verdict(f"{incident.title}.", incident)
    if incident.site and incident.involves(site):
        return Verdict(f"The fault {verb} at this end: {incident.title}.", incident)
    where = "on one link, not across the site" if incident.kind == "link" else "elsewhere"
    return Verdict(f"The fault {verb} {where}: {incident.title}.", incident)
