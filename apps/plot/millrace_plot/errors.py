"""The two kinds of failure, as in the other apps."""


class InputError(Exception):
    """The arguments or the file are at fault: exit status 2."""


class RunError(Exception):
    """Acceptable input could not be drawn or saved: exit status 1."""
