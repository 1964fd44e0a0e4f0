"""Units of length: the user's own, which only the ASTM grain size needs to convert."""

import re
import unicodedata

_MILLIMETRES = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3, "in": 25.4}
_SPELLINGS = {
    "nm": "nanomet(er|re)s?",
    "um": "μm|microns?|micromet(er|re)s?",
    "mm": "millimet(er|re)s?",
    "cm": "centimet(er|re)s?",
    "m": "met(er|re)s?",
    "in": "inch(es)?",
    "pixel": "px|pixels",
}


def unit_symbol(text: str) -> str | None:
    """The plain symbol of a unit of length, or None if the text is not one."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    return next((k for k, other in _SPELLINGS.items() if re.fullmatch(f"{k}|{other}", text)), None)


def checked_units(units: str | None) -> str | None:
    if units is not None and (not isinstance(units, str) or unit_symbol(units) is None):
        raise ValueError(
            f"units={units!r}: give one of {', '.join(_SPELLINGS)}, or none for any other unit"
        )
    return units and unit_symbol(units)


def millimetres(units: str | None) -> float | None:
    return _MILLIMETRES.get(units or "")


def described(long_name: str, units: str | None, power: int) -> dict[str, str]:
    """The attributes of a quantity that is a length to some power."""
    if power == 0:
        return {"long_name": long_name, "units": "1"}
    if units is None:
        return {"long_name": long_name}
    return {"long_name": long_name, "units": units if power == 1 else f"{units}{power}"}
