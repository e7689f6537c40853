"""The sections of `run.py`. Each has a `measure(args, report)`, and holds its own targets."""
