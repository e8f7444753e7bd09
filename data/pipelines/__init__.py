"""Pipeline runs: merging their reports, asking about them, and polling for them."""
