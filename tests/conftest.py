import os

# The tests run in parallel processes, where threaded linear algebra only contends with itself.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
