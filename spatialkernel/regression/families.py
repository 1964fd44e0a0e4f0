"""Families of fits, stacked along a new dimension."""

from collections.abc import Sequence

import xarray as xr

from .fitting import Regression
from .job import WidthRule

MAX_MEMBERS = 100


def family_of(
    regression: Regression, rule: WidthRule, names: Sequence[str], dim: str
) -> dict[str, xr.Variable]:
    """The named variables of the rule's members along `dim`; the noise is that of the first."""
    layout = regression.layout
    if dim in layout.data.coords or dim in layout.data.dims:
        raise ValueError(
            f"the result adds the dimension {dim!r}, which the data have; rename theirs"
        )
    return {
        name: result
        if name == "noise" or rule.members > 1
        else result.set_dims((dim, *result.dims)).copy()
        for name, result in regression.fit(rule, names=names, along=dim).items()
    }
