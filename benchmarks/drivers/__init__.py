"""What runs inside an engine's process. A job returns the arrays to check, and the call to be timed."""
