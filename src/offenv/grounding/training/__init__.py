"""Training on a grounded simulator: copies that begin and end apart, as a vector environment."""
