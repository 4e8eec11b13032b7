"""Loading problems, and sampling their shapes."""
