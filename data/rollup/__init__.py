"""Rollups of any table of facts: their definition, writer, planner and reader."""
