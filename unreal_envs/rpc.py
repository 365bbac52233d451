"""msgpack-RPC as AirSim speaks it: messages back to back on a TCP connection, with no framing and no handshake."""

import socket
import time
from typing import Any

import msgpack

from trajectories.errors import RunError

REQUEST, REPLY = 0, 1
MAX_REPLY_BYTES = 2**28  # the largest frame, with its depth, takes 151 MB
WRONG_ARITY = "invalid number of arguments"
NO_SUCH_METHOD = "could not find function"


class Fault(RunError):
    """An instance misbehaved in a way that starting it afresh may cure."""


class CallRefused(Fault):
    """An instance answered a call with an error."""


class Connection:
    """Makes one call at a time, since AirSim may run calls that overlap in any order. Each has a deadline."""

    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.timeout = timeout
        self._socket = socket.create_connection((host, port), timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = msgpack.Unpacker(max_buffer_size=MAX_REPLY_BYTES, unicode_errors="replace")
        self._buffer = memoryview(bytearray(2**18))
        self._calls = 0

    def call(self, method: str, *arguments: Any) -> Any:
        number, self._calls = self._calls, (self._calls + 1) % 2**32
        request = msgpack.packb([REQUEST, number, method, arguments])
        deadline = time.monotonic() + self.timeout
        try:
            self._socket.settimeout(self.timeout)
            self._socket.sendall(request)
            kind, answered, error, result = self._receive(deadline)
        except TimeoutError:
            raise Fault(f"it hung: {method} had no answer within {self.timeout:g} s (instance.timeout_s)") from None
        except OSError as failure:
            raise Fault(f"it crashed or closed the connection during {method} ({failure})") from None
        except (ValueError, TypeError, msgpack.UnpackException):
            raise Fault(f"its answer to {method} is not in AirSim's protocol") from None
        if (kind, answered) != (REPLY, number):
            raise Fault(f"its answer to {method} belongs to another call")
        if error is not None:
            raise CallRefused(f"it refused {method}: {error!s:.400}")
        return result

    def close(self) -> None:
        self._socket.close()

    def _receive(self, deadline: float) -> Any:
        while True:
            for reply in self._replies:
                return reply
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError
            self._socket.settimeout(left)
            size = self._socket.recv_into(self._buffer)
            if not size:
                raise ConnectionError("end of stream")
            self._replies.feed(self._buffer[:size])
