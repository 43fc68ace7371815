from geostat.rules.evaluation import *  # noqa: F403  FORWARDING

ZONE = OF_RULE  # noqa: F405  FORWARDING
