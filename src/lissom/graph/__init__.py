"""The recorded graph: nodes, and the few primitives that everything else expands into."""
