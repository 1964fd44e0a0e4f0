"""Physical quantities from LIDAR returns, each lazy and with an interval."""

from .atmosphere import molecular_extinction, standard_atmosphere
from .layers import boundary_layer_top, layer_edges
from .retrievals import dial_concentration, hsrl_extinction, raman_extinction

__all__ = [
    "boundary_layer_top",
    "dial_concentration",
    "hsrl_extinction",
    "layer_edges",
    "molecular_extinction",
    "raman_extinction",
    "standard_atmosphere",
]
