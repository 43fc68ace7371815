"""Built-in data: two real sets, and simulators with a known true map. Nothing is downloaded."""

from geostat.datasets.dataset import Dataset, load_rand_heavy_use, load_rand_visits
from geostat.datasets.simulation import simulate, simulate_aav

__all__ = ["Dataset", "load_rand_heavy_use", "load_rand_visits", "simulate", "simulate_aav"]
