"""The reference back end: what each primitive means, in plain NumPy, one row at a time."""
