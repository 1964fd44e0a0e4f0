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

__version__: str
