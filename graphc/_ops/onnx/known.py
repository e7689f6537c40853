"""The contents of small tensors while a graph is lowered."""
