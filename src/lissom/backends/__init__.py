"""Back ends: each turns a graph into something that runs, and owns the memory that it runs on."""
