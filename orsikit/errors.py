"""The one error type for mistakes that a user can mend."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

_ADDRESS = re.compile(
    r"""(\b(?:https?|s3):/+)
    (?:[^\s/:?]*(?::(?!\d+/)[^\s?]*)?@)?  # user and password, which may hold a slash; not a port
    ([^\s?]*)
    (?:\?\S*?(?=:?(?:\s|$)))?  # the query, without a colon that ends the name in a message""",
    re.IGNORECASE | re.VERBOSE,
)


class OrsiError(Exception):
    """A user's mistakes, one an argument. Each names the file, the cause and the remedy, and gets a line."""

    def __str__(self) -> str:
        heading = [f"{len(self.args)} problems:"] if len(self.args) > 1 else []
        return without_secrets("\n  ".join([*heading, *map(str, self.args)]))


def without_secrets(text: str) -> str:
    """`text` with no address's user, password or query. An address that went through `Path` has lost a slash."""
    return _ADDRESS.sub(r"\1\2", text)


def raise_all(problems: Iterable[str]) -> None:
    """Report every problem that a check found in one error, each once. Does nothing where there are none."""
    if unique := dict.fromkeys(problems):
        raise OrsiError(*unique)


@contextmanager
def collecting(problems: list[str], *others: type[Exception]) -> Iterator[None]:
    """Leave the block at an `OrsiError`, or one of the `others`, and add it to `problems` for a later `raise_all`."""
    try:
        yield
    except OrsiError as error:
        problems += map(str, error.args)
    except others as error:
        problems.append(str(error))


def explain(error: Exception) -> str:
    """One line for an `OrsiError`, an `OSError`, or a library's failure to take a file name that is not UTF-8."""
    if isinstance(error, UnicodeEncodeError):
        return f"{error.object[:300]}: this name is not in UTF-8; rename it (convmv -f GBK -t UTF-8 converts many)"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"{error.filename or 'the output'}: {error.strerror}; free some space, and run it again"
    if isinstance(error, FileNotFoundError) and error.filename and not error.filename2:
        return without_secrets(f"{error.filename}: no such file; check the path")
    return without_secrets(str(error))


def refuse_unused(when: str, *groups: Any, **flags: object) -> None:
    """Refuse flags that would do nothing, so that nobody trusts a result to reflect them.

    Args:
        when: Ends the message, as in "without --zones".
        groups: Dataclasses of flags, in which any field that differs from its default counts as given.
        flags: Single flags by name, where all but None and False count as given.
    """
    given = [name for name, value in flags.items() if value is not None and value is not False]
    given += [one.name for group in groups for one in fields(group) if getattr(group, one.name) != one.default]
    if given:
        names = ", ".join(f"--{name.replace('_', '-')}" for name in given)
        raise OrsiError(f"{names} would do nothing {when}; leave {'it' if len(given) == 1 else 'them'} out")
