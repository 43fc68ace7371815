from geostat.inputs.vectors import *  # noqa: F403  FORWARDING
