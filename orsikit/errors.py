"""The one error type for mistakes that a user can mend."""


class OrsiError(Exception):
    """A user's mistake. The message names the file, the cause and the remedy; commands print it without a traceback."""


def raise_all(problems: list[str]) -> None:
    """Report every problem found by a check at once, a line each. Does nothing for an empty list."""
    if len(problems) == 1:
        raise OrsiError(problems[0])
    if problems:
        raise OrsiError("\n  ".join([f"{len(problems)} problems:", *problems]))
