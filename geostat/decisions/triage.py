from geostat.rules.triage import *  # noqa: F403  FORWARDING

TARGETS = {key: (key in OF_RULING_OUT, each.among, each.name) for key, each in RATES.items()}  # noqa: F405  FORWARDING
describe_triage = TriageRule._describe  # noqa: F405  FORWARDING
