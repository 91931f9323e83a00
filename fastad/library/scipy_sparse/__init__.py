"""`scipy.sparse`, with elements that are differentiated."""
