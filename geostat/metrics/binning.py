from geostat.metrics.binned import *  # noqa: F403  FORWARDING
