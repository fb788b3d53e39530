"""Names that clash with no other."""


def fresh_name(name: str, taken: set[str], separator: str = "_") -> str:
    """Return the first of `name`, `name_2`, `name_3` and so on that is not taken, and add it to `taken`."""
    fresh, number = name, 1
    while fresh in taken:
        number += 1
        fresh = f"{name}{separator}{number}"
    taken.add(fresh)
    return fresh
