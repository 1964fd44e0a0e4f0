"""Physical quantities from LIDAR returns."""
