from geostat.files.source import Layout as Layout  # FORWARDING
