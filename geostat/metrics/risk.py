from geostat.metrics.measures import *  # noqa: F403  FORWARDING
