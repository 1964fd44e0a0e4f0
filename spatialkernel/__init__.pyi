from . import censored as censored
from . import datasets as datasets
from . import lidar as lidar
from . import mesh as mesh
from . import plot as plot
from . import stereology as stereology
from .grids.adaptive import rodeo as rodeo
from .grids.iterated import iterated_smooth as iterated_smooth
from .grids.polynomial import local_polynomial as local_polynomial
from .grids.scales import rodeo_scale_space as rodeo_scale_space
from .grids.scales import scale_space as scale_space
from .grids.width_choice import smoothing_criterion as smoothing_criterion
from .points.bandwidths import adaptive_bandwidths as adaptive_bandwidths
from .points.bandwidths import intensity_bandwidth as intensity_bandwidth
from .points.bandwidths import intensity_criterion as intensity_criterion
from .points.maps import intensity as intensity
from .points.ratios import relative_risk as relative_risk
from .points.ratios import smooth_marks as smooth_marks
from .points.vectors import expected_counts as expected_counts
from .points.vectors import hotspots as hotspots

__version__: str
