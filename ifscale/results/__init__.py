"""A result's files, on disks and stores, and sinks."""
