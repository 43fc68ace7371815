from geostat.rules.zone import *  # noqa: F403  FORWARDING
