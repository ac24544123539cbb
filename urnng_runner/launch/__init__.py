"""A job's processes: their ranks and devices, how they start, and the signals that stop them."""
