"""The typed request and result of each stage."""
