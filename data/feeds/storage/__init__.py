"""The input formats of XRootD, EOS and ALICE."""

from ..feed import Feed
from . import alice, eos, xrootd

FEEDS: tuple[Feed, ...] = (xrootd.FEED, eos.FEED, alice.FEED)
