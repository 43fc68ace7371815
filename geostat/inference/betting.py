from geostat.inference.proportions import *  # noqa: F403  FORWARDING
