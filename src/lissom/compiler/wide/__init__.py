"""Tile programs for a back end with thousands of lanes, where no task may walk along a line alone."""
