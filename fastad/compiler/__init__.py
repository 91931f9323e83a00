"""From IR to a native function."""
