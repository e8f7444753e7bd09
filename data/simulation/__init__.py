"""A simulated grid, for the demo and for benchmarks.

Everything is a pure function of the grid and the time, so a range gives the same attempts however it is cut.
"""

from .daily import daily_rows
from .grid import DEMO, Grid
from .network import topology_rows
from .outages import Fault, faults
from .records import attempts
from .render import messages

__all__ = ["DEMO", "Fault", "Grid", "attempts", "daily_rows", "faults", "messages", "topology_rows"]
