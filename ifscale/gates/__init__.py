"""Gates: what they apply to, their baseline and their verdicts."""
