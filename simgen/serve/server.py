"""A msgpack-RPC server that answers, and refuses, in the words of AirSim's."""

import inspect
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgpack

from trajectories.errors import InputError
from unreal_envs.rpc import REPLY, REQUEST

MAX_REQUEST_BYTES = 2**20


class Server(socketserver.ThreadingTCPServer):
    """Serves any number of connections, and runs one method at a time."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # where it would let two servers take one port

    def __init__(self, host: str, port: int, methods: Mapping[str, Callable[..., Any]]) -> None:
        self.methods, self._busy = methods, threading.Lock()
        self._arities = {name: _arities(method) for name, method in methods.items()}
        try:
            super().__init__((host, port), _Session)
        except OSError as error:
            raise InputError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port.") from None

    def answer(self, name: str, arguments: list[Any]) -> tuple[str | None, Any]:
        """The error and the result of a call."""
        count = len(arguments)
        if name not in self.methods:
            return f"rpclib: server could not find function '{name}' with argument count {count}.", None
        if count not in self._arities[name]:
            return (
                f"rpclib: client error C0002: Function '{name}' was called with an invalid number of arguments. "
                f"Expected: {self._arities[name][-1]}, got: {count}"
            ), None
        try:
            with self._busy:
                return None, self.methods[name](*arguments)
        except Exception as error:
            return (
                f"rpclib: function '{name}' (called with {count} arg(s)) threw an exception. "
                f"The exception contained this information: {error}."
            ), None


def _arities(method: Callable[..., Any]) -> range:
    parameters = inspect.signature(method).parameters.values()
    return range(sum(one.default is one.empty for one in parameters), len(parameters) + 1)


class _Session(socketserver.BaseRequestHandler):
    server: Server

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        requests = msgpack.Unpacker(max_buffer_size=MAX_REQUEST_BYTES)
        with suppress(OSError, ValueError, OverflowError, msgpack.UnpackException):  # hang up on any other protocol
            while data := self.request.recv(2**16):
                requests.feed(data)
                for request in requests:
                    self.request.sendall(self._reply(request))

    def _reply(self, request: Any) -> bytes:
        match request:
            case [kind, int(number), str(name), list(arguments)] if kind == REQUEST:
                return msgpack.packb([REPLY, number, *self.server.answer(name, arguments)], use_single_float=True)
        raise ValueError("not a request")
