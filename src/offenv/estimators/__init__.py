"""One module for each family of estimators, and one table of their names."""
