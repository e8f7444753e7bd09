"""Pipeline runs: merging their reports, storing them and querying them."""
