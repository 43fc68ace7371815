from geostat.inputs.transform import *  # noqa: F403  FORWARDING
