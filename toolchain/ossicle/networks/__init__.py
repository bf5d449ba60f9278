"""The learned part of each model family."""
