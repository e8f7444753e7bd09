"""Pre-aggregated sums of any fact table: how they are declared, written, planned and read."""
