"""Sizes, dtypes, devices and strides: all that is known about a tensor without its values."""
