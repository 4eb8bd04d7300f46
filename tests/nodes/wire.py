"""A TCP relay in front of PostgreSQL that can misbehave."""

import socket
import threading
from contextlib import suppress


class Wire:
    def __init__(self, port):
        self.cut_commits = []  # for the next commits that write a matching statement: (what to match, when to cut)
        self.cuts = 0
        self.stay_down_after_cut = False
        self.flowing = threading.Event()  # while it is clear, bytes wait: a network that drops everything
        self.flowing.set()
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                deaf = threading.Event()
                threading.Thread(target=self._requests, args=(client, server, deaf), daemon=True).start()
                threading.Thread(target=self._replies, args=(server, client, deaf), daemon=True).start()

    def _requests(self, client, server, deaf):
        with suppress(OSError), client, server:
            while data := client.recv(2**20):
                self.flowing.wait()
                if self.cut_commits and data.endswith(b"COMMIT\0") and self.cut_commits[0][0] in data:
                    _, when = self.cut_commits.pop(0)
                    self.cuts += 1
                    if when == "before":
                        break
                    deaf.set()
                server.sendall(data)
            for end in (client, server):
                end.shutdown(socket.SHUT_RDWR)

    def _replies(self, server, client, deaf):
        with suppress(OSError):
            while (data := server.recv(2**20)) and not deaf.is_set():
                self.flowing.wait()
                client.sendall(data)
            if deaf.is_set() and self.stay_down_after_cut:
                self.flowing.clear()
            client.shutdown(socket.SHUT_RDWR)
