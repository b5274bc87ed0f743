"""The back end for NVIDIA GPUs: the tile IR as Triton, launched through the driver."""
