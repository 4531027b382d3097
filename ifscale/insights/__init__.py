"""Where flags concentrate, and whether a group is treated unlike its likes in another."""
