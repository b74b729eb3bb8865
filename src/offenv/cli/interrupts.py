"""Makes Ctrl-C end a command promptly and quietly. It imports little, so that it is ready at once."""

import os
import signal
import socket
import threading
import time
from types import FrameType

INTERRUPTED = 130
_GRACE = 3.0  # seconds in which to end workers and delete temporary files
_SHOW_CURSOR = b"\x1b[?25h"  # a progress bar hides it

_pressed = False


def stop_on_ctrl_c() -> None:
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:  # as a shell starts a background job
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.fileno())
    signal.signal(signal.SIGINT, _interrupt)
    threading.Thread(target=_exit_after_grace, args=(receiver, sender), daemon=True).start()


def was_interrupted() -> bool:
    """Says whether Ctrl-C was pressed, even if some code has since swallowed the exception."""
    return _pressed


def _interrupt(number: int, frame: FrameType | None) -> None:
    _fall_silent()
    raise KeyboardInterrupt


def _exit_after_grace(receiver: socket.socket, sender: socket.socket) -> None:
    """Python's handler waits for compiled code to return, and a bare `except` can undo it. This does not."""
    with receiver, sender:
        while receiver.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(_GRACE)
        _fall_silent()
        os._exit(INTERRUPTED)


def _fall_silent() -> None:
    """Libraries that are stopped midway print tracebacks of their own, from any thread."""
    global _pressed
    _pressed = True
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR + b"\n")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    os.close(nowhere)
