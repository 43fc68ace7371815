from geostat.rules.zone_fitting import *  # noqa: F403  FORWARDING


def flattery(zone, sample):  # type: ignore[no-untyped-def]  # FORWARDING
    return zone._cautions(zone._decided(sample))
