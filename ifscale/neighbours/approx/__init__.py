"""The approximate neighbour graph, which pynndescent improves."""
