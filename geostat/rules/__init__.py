"""Rules that decide a case or defer it. Users reach them through ``gs.deferral`` and ``gs.decisions``."""
