"""What follows up a score: explanations, comparisons of groups, hot spots and the model."""
