"""MongoDB's Extended JSON, which wraps a value in an object that names its type, as in {"$numberLong": "12"}."""

NUMBERS = ("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal")
NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def unwrapped(value: object) -> object:
    """The number, date or object id inside the wrapper. Any other value is returned as it is."""
    if type(value) is dict and list(value) == ["$date"]:  # it holds ISO 8601, or milliseconds that may be wrapped too
        value = value["$date"]
    if type(value) is dict and len(value) == 1:
        [(kind, inner)] = value.items()
        if kind in NUMBERS:
            return None if inner in NOT_FINITE else inner
        if kind == "$oid":
            return inner
    return value
