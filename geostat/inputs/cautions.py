from geostat.inputs.sample import *  # noqa: F403  FORWARDING
