from geostat._process_state import blas_threads  # noqa: F401  FORWARDING
from geostat.estimation.rows import *  # noqa: F403  FORWARDING
