"""Tables in files, on this machine or in an object store."""
