"""The `unjit` command."""

import signal
import sys

from . import _native
from ._cuda import find_libraries
from ._load import folders


def main() -> None:
    # Python's own handler would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    find_libraries()
    sys.exit(_native.command(sys.argv, *folders()))


if __name__ == "__main__":
    main()
