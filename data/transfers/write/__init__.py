"""Storing transfers and keeping their rollups up to date."""
