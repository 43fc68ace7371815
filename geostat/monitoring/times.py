from geostat.monitoring.cases import *  # noqa: F403  FORWARDING
