"""This package imports none of the others, so it has an error of its own."""


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the mend."""

    exit_code = 2
