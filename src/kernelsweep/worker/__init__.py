"""The process that runs a model, its protocol, and the judge's handle on it."""
