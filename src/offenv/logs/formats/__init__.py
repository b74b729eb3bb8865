"""One module for each format. Each opens its files as a `Table`, with the format's own library."""
