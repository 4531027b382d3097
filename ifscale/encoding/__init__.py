"""From a stream of batches to the arrays that the search and the metrics work on."""
