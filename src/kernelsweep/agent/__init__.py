"""Has a language model write a kernel. Importing this package does not import torch."""
