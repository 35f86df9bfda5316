"""A loopback proxy that makes a real cluster pass for a server with fewer APIs, or older versions of them."""

import socket
import struct
import threading
from contextlib import ExitStack, suppress

from kafka.protocol.api_key import ApiKey

ENTRY = struct.Struct(">hhh")  # of an ApiVersions reply: an API's key, and its oldest and newest version


class Proxy(ExitStack):
    """`newest` maps an API's name to the newest version that is offered, or to None if it is not offered at all.

    Like a broker, it hangs up on a request that it did not offer. `refused` then has the API's name.
    """

    def __init__(self, brokers, newest):
        super().__init__()
        self.refused = set()
        self._newest = {ApiKey[name].value: -1 if version is None else version for name, version in newest.items()}
        self._listeners = {}
        for broker in brokers:
            host, _, port = broker.rpartition(":")
            self._listeners[host, int(port)] = listener = socket.create_server(("127.0.0.1", 0))
            self.callback(_close, listener)
            _in_background(self._accept, listener, (host, int(port)))

    @property
    def brokers(self):
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in self._listeners.values()]

    def _accept(self, listener, address):
        with suppress(OSError):
            while True:
                _in_background(self._serve, listener.accept()[0], address)

    def _serve(self, client, address):
        """A broker answers a connection's requests one at a time, so the proxy can too."""
        with suppress(OSError), client, socket.create_connection(address) as broker:
            while True:
                request = _receive(client)
                key, version = struct.unpack_from(">hh", request)
                if version > self._newest.get(key, version):
                    self.refused.add(ApiKey(key).name)
                    return
                _send(broker, request)
                reply = _receive(broker)
                if key == ApiKey.ApiVersions.value:
                    reply = self._offer_less(reply, version)
                elif key != ApiKey.Fetch.value:
                    reply = self._advertise_the_proxy(reply)
                _send(client, reply)

    def _offer_less(self, reply, version):
        """After the correlation id and the error code comes a compact array, whose entries end in an empty tag list."""
        if version < 3 or any(reply[4:6]):  # the client asks again, in a version that the broker knows
            return reply
        size = ENTRY.size + 1
        end = 7 + (reply[6] - 1) * size
        offered = [ENTRY.unpack_from(reply, at) for at in range(7, end, size)]
        capped = [(key, oldest, min(newest, self._newest.get(key, newest))) for key, oldest, newest in offered]
        kept = [ENTRY.pack(key, oldest, newest) + b"\0" for key, oldest, newest in capped if oldest <= newest]
        return reply[:6] + bytes([len(kept) + 1]) + b"".join(kept) + reply[end:]

    def _advertise_the_proxy(self, reply):
        for (host, port), listener in self._listeners.items():
            broker_address, proxy_address = (
                host.encode() + number.to_bytes(4) for number in (port, listener.getsockname()[1])
            )
            reply = reply.replace(broker_address, proxy_address)
        return reply


def _in_background(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _receive(connection):
    size = int.from_bytes(connection.recv(4, socket.MSG_WAITALL))
    frame = connection.recv(size, socket.MSG_WAITALL)
    if not size or len(frame) < size:
        raise ConnectionResetError
    return frame


def _send(connection, frame):
    connection.sendall(len(frame).to_bytes(4) + frame)


def _close(listener):
    with suppress(OSError):
        listener.shutdown(socket.SHUT_RDWR)  # closing alone does not wake the thread that waits in accept
    listener.close()
