"""Fitting the map, on arrays alone. Not public. ``parameters.Layout`` arranges the parameters."""
