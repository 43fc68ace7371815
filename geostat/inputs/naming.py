from geostat.inputs.columns import *  # noqa: F403  FORWARDING
