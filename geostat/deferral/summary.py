from geostat.rules.guarantee import *  # noqa: F403  FORWARDING
