from geostat.files.samples import identifiers as identifiers  # FORWARDING
