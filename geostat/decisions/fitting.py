from geostat.rules.triage_fitting import *  # noqa: F403  FORWARDING
