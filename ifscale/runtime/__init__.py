"""What every layer runs on: compilation, threads, progress and chunk sizes."""
