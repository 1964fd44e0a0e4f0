"""Every public function, by its name under `sk`."""

from types import ModuleType

import spatialkernel as sk


def _walk(module, prefix=""):
    for name in module.__all__:
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            yield from _walk(member, f"{prefix}{name}.")
        else:
            yield prefix + name, member


FUNCTIONS = dict(_walk(sk))
