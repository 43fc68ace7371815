from geostat.rules.curve import *  # noqa: F403  FORWARDING
