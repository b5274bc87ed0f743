"""The processes of an MPI job and the calls that they make together. `lissom.distributed` exports them."""
