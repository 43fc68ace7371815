from geostat.rules.certify import *  # noqa: F403  FORWARDING
