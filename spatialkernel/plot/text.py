"""Users' text in labels."""


def literal(text: object) -> str:
    """Text that matplotlib shows as it is, not as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def label(name: object, units: object = "") -> str:
    """An axis label, `name (units)`."""
    return literal(f"{name} ({units})" if units not in ("", "1", None) else name)
