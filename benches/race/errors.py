"""The errors that the races show without a traceback."""

import sys
from collections.abc import Callable


class RaceError(Exception):
    """Something the user can mend: a bad table, a missing tool, a failed install."""


def run_as_command(main: Callable[[], None]) -> None:
    try:
        main()
    except (RaceError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
