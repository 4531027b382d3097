"""A model of the decisions, which predicts every row without having been fitted on it.

Importing `folds` loads scikit-learn, which takes a second.
"""
