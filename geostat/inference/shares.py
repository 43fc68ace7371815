from geostat.inference.design import *  # noqa: F403  FORWARDING
