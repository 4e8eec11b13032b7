"""Talks to a model's endpoint, and survives what endpoints do."""
