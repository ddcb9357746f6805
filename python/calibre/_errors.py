"""The errors about input."""

from __future__ import annotations

from collections.abc import Sequence


class InputError(ValueError):
    """An argument cannot be used as it is. The message names the cause and the cure.

    Attributes
    ----------
    argument
        The name of the argument at fault, or None if no single one is.
    position
        The index of its first bad entry as a tuple, or None if no single one is at fault.

    Examples
    --------
    >>> from calibre import brier_score
    >>> try:
    ...     brier_score([0, 1], [0.2, 1.3])
    ... except InputError as error:
    ...     error.argument, error.position
    ('y_pred', (1,))
    """

    def __init__(
        self, message: str, argument: str | None = None, position: Sequence[int] | None = None
    ) -> None:
        super().__init__(message)
        self.argument = argument
        self.position = None if position is None else tuple(map(int, position))


class InputTypeError(InputError, TypeError):
    """An argument has the wrong type. Like scikit-learn's such error, it is a `ValueError` too."""
