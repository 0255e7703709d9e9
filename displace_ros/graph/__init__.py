"""Odometry and loops in, corrected poses out. Only solver.py needs GTSAM."""
