"""The error that the race shows without a traceback."""


class RaceError(Exception):
    """Something the user can mend: a bad table, a missing tool, a failed install."""
