"""A study's replicates, computed in this process or on a Dask cluster."""
