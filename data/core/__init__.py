"""Time, units, parsing, errors, SQL values and settings: what every other package may use."""
