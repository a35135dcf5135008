"""Standard input and output as a socket, whether they are pipes, files or a terminal."""

import os
import socket
import threading
from contextlib import suppress

_BLOCK_BYTES = 2**16


class StdioBridge:
    """Takes standard output for itself, so that a library's stray print cannot corrupt events."""

    def __init__(self) -> None:
        self.socket, self._far_end = socket.socketpair()
        self._output = os.dup(1)
        os.dup2(2, 1)
        self._writing = threading.Thread(target=self._copy_out, name="stdout", daemon=True)
        self._writing.start()
        threading.Thread(target=self._copy_in, name="stdin", daemon=True).start()

    def wait_until_written(self) -> None:
        self._writing.join()

    def _copy_in(self) -> None:
        with suppress(OSError):
            while block := os.read(0, _BLOCK_BYTES):
                self._far_end.sendall(block)
        with suppress(OSError):
            self._far_end.shutdown(socket.SHUT_WR)

    def _copy_out(self) -> None:
        with suppress(OSError), os.fdopen(self._output, "wb") as output:
            while block := self._far_end.recv(_BLOCK_BYTES):
                output.write(block)
                output.flush()
        with suppress(OSError):
            self._far_end.shutdown(socket.SHUT_RDWR)
