from geostat.metrics.scores import *  # noqa: F403  FORWARDING
