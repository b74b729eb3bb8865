"""One `map`, in this process or on a Dask cluster."""
