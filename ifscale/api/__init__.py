"""The public calls and classes. They put the stages together."""
