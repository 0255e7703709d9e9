"""Keep the numerical libraries to one thread each: their idle threads spin, and a SLAM stack needs the cores."""

import os


def use_one_thread() -> None:
    """Call before NumPy is imported. What the user has set is kept."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
