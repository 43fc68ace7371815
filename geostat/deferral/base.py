from geostat.rules.base import *  # noqa: F403  FORWARDING


def choose(rule, calibrated):  # type: ignore[no-untyped-def]  # FORWARDING: rule._choose(scores)
    return rule._choose(Scores(calibrated, rule._schema, None, False))  # noqa: F405


def evaluate_rule(rule, calibrated, alpha):  # type: ignore[no-untyped-def]  # FORWARDING
    return rule._evaluate(rule._decided(for_inference(calibrated)), alpha)  # noqa: F405
