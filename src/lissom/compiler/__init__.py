"""Turns a graph into kernels of the tile IR."""
