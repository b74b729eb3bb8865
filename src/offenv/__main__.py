"""The `offenv` program: sets the process up, and then loads the commands."""

import sys
from io import TextIOWrapper

from offenv.cli.interrupts import INTERRUPTED, stop_on_ctrl_c, was_interrupted


def main() -> None:
    try:
        stop_on_ctrl_c()
        if isinstance(sys.stdout, TextIOWrapper):  # a name that the terminal lacks must not cost a result
            sys.stdout.reconfigure(errors="backslashreplace")
        from offenv.cli.main import app

        app(prog_name="offenv")
    finally:
        if was_interrupted():  # whichever exception it has become on its way up
            sys.exit(INTERRUPTED)


if __name__ == "__main__":
    main()
