"""Texts in, scores out."""

import os

# Read when torch loads. Its threads would otherwise spin as they wait, and starve each other on shared cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# torch keeps a kernel, with its scratch memory, for each of 1,024 shapes of matrices. That takes over 1 GB.
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")
