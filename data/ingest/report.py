"""What a load has done so far."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

UNRECOGNISED = "unrecognised"  # stands for the feed of what no feed could read
EXAMPLES = 10


@dataclass
class Report:
    feeds: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    notes: list[str] = field(default_factory=list)
    examples: list[dict[str, Any]] = field(default_factory=list)  # the first records set aside
    most_hits: int = 0  # the largest total that an OpenSearch reply claimed

    def total(self, tally: str) -> int:
        return sum(counts[tally] for counts in self.feeds.values())

    def add(self, other: "Report") -> None:
        for feed, counts in other.feeds.items():
            self.feeds[feed].update(counts)
        self.notes += [note for note in other.notes if note not in self.notes]
        self.examples = [*self.examples, *other.examples][:EXAMPLES]
        self.most_hits = max(self.most_hits, other.most_hits)

    def check_hits(self) -> None:
        """At the end of a load."""
        read = sum(counts.total() for counts in self.feeds.values())
        if self.most_hits > read:
            self.notes.append(
                f"An OpenSearch reply says that its search matched {self.most_hits:,} records, and only {read:,} "
                "were read. Load the other pages of the export too."
            )
