"""Finding which entries of a Jacobian can be other than zero, and how to get them in few passes."""
