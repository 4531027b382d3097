"""Files and frames, each as one checked stream of batches."""
