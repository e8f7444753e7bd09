"""Pre-aggregated sums of any table of facts: how they are declared, written, planned and read."""
