from geostat.metrics.decisions import *  # noqa: F403  FORWARDING
from geostat.metrics.measures import *  # noqa: F403  FORWARDING
