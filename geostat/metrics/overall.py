from geostat.metrics.forecasts import *  # noqa: F403  FORWARDING
from geostat.metrics.measures import *  # noqa: F403  FORWARDING
