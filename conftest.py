import os

# Before NumPy is imported: test workers that each have a pool of threads only get in each other's way.
for library in ("OPENBLAS", "OMP", "IGL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")
