from geostat.metrics.binary import *  # noqa: F403  FORWARDING
from geostat.metrics.measures import *  # noqa: F403  FORWARDING
