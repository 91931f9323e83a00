"""`np.linalg`, and what it shares with `scipy.linalg`."""
