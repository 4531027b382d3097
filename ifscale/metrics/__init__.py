"""From neighbour counts to individual consistency, and from that to the metrics."""
