"""A sweep's cells, where their records lie, and how each stage of a cell is run."""
