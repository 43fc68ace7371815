from geostat.files.table import CaseTable

Sheet = CaseTable  # FORWARDING
