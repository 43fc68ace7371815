"""Serve a saved map or rule without Python."""

from geostat.export.sql import to_sql

__all__ = ["to_sql"]
