from geostat.files.opening import open_labels, open_table, table_of_frame

read_sheet = open_table  # FORWARDING
read_labels_sheet = open_labels  # FORWARDING
sheet_of_frame = table_of_frame  # FORWARDING
