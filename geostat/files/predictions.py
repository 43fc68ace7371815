from geostat.files.columns import Roles as Roles  # FORWARDING
from geostat.files.opening import with_labels as with_labels  # FORWARDING
from geostat.files.samples import *  # noqa: F403  FORWARDING
