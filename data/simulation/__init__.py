"""A simulated grid with known faults, for the demo, tests and benchmarks.

Everything is a pure function of the grid and the time, so a range gives the same attempts however it is cut.
"""

from .files import daily_rows
from .fts import attempts, messages
from .grid import DEMO, Grid, PlantedFault
from .network import topology_rows
from .scenarios import faults, plant

__all__ = ["DEMO", "Grid", "PlantedFault", "attempts", "daily_rows", "faults", "messages", "plant", "topology_rows"]
