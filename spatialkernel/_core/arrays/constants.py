"""Constants that several topics share."""

import math

FWHM_PER_BANDWIDTH = math.sqrt(8 * math.log(2))
DAY = 86400.0  # seconds
EARTH_RADIUS = 6371008.8  # metres: the mean of the WGS 84 ellipsoid's three semi-axes
ROUNDED_LONGITUDE = 0.02  # of a cell: how far a file's, rounded or in float32, stray from even
