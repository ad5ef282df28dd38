"""The `pennon` command, which is also `python -m pennon`."""

import signal
import sys

from pennon._pennon import run_command


def main() -> int:
    # As in the native program, Ctrl-C ends the process even while it waits for input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["pennon", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
