"""Rewrites of a graph that keep its meaning. The driver lists them in order."""
