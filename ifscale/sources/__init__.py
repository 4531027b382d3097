"""Files, frames, stores and databases, each as one checked stream of batches."""
