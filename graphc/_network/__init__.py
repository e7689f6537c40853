"""The graph of operators behind a Symbol: its nodes, its files, inference on it, and its lowering to primitives."""
