"""The ways to find neighbours: exactly, approximately, or exactly for a sample of rows."""
