"""The index of a job set: on each line some sites, then the numbers of the files that can run at any of them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from .splitting import Job, Sites

NAME = "index.txt"
_NUMBER = re.compile(r"[0-9]{4,}")
# A site's name may have blanks, so only a comma or a number ends it.
_SEPARATOR = re.compile(rf",|(?<![^\s,])({_NUMBER.pattern})(?![^\s,])")


def write(jobs: Iterable[Job]) -> str:
    groups: dict[Sites, list[str]] = defaultdict(list)
    for job in jobs:
        groups[job.sites].append(job.number)
    return "".join(f"{', '.join(sites)} {', '.join(numbers)}\n" for sites, numbers in groups.items())


def read(text: str) -> dict[str, Sites]:
    """Each file's sites, by its number. Numbers may share their sites' line or follow it. Raises `ValueError`."""
    files: dict[str, Sites] = {}
    sites: list[str] = []
    has_files = False
    for line, word, opens_line in _words(text):
        if _NUMBER.fullmatch(word):
            if not sites or word in files:
                fault = "is listed twice" if sites else "has no site before it"
                raise ValueError(f"line {line}: the file {word} {fault}")
            files[word], has_files = tuple(dict.fromkeys(sites)), True
        elif word.startswith("#") or (has_files and not opens_line and re.fullmatch("[0-9]+", word)):
            raise ValueError(f"line {line}: {word[:20]} is not a file's number, which has four digits, as in 0003")
        elif has_files or not sites:
            sites, has_files = [word], False
        elif opens_line:
            raise ValueError(f"line {line}: the sites before it, {', '.join(sites)[:200]}, have no files")
        else:
            sites.append(word)
    if sites and not has_files:
        raise ValueError(f"{', '.join(sites)[:200]} has no files. A file's number has four digits, as in 0003")
    if not files:
        raise ValueError("it lists no files")
    return files


def _words(text: str) -> Iterator[tuple[int, str, bool]]:
    """Sites and numbers, each with its line and whether it opens one that does not continue after a comma."""
    opens_line = True
    for line, content in enumerate(text.split("\n"), 1):
        content = re.sub(r"(^|\s)#.*", "", content).strip()
        for word in (part.strip() for part in _SEPARATOR.split(content) if part and part.strip()):
            yield line, word, opens_line
            opens_line = False
        if content:
            opens_line = not content.endswith(",")
