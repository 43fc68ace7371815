from geostat.estimation.baselines import *  # noqa: F403  FORWARDING
