from geostat.files.columns import Names as Names  # FORWARDING
