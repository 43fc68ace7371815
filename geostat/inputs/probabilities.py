from geostat.inputs.scores import *  # noqa: F403  FORWARDING
