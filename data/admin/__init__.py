"""Running Gridboard day to day: its state, its checks, its settings file and its backups."""
