"""`sftp`: an empty folder on asyncssh's own server, which runs in a thread of the test process."""

import asyncio
import itertools
import os
import threading
import time

import pytest

from tests.support.remote import Remote

PASSWORD = "open-sesame-4711"


class Sftp(Remote):
    """`folder` is the root on disk. `overrides` replaces methods of the `SFTPServer`."""

    provider = "sftp"

    def __init__(self, home):
        import asyncssh

        self.folder = home / "files"
        self.folder.mkdir()
        self.host_key = asyncssh.generate_private_key("ssh-ed25519")
        self.user_key = asyncssh.generate_private_key("ssh-ed25519")
        self.overrides, self.passwords_seen, self._connections = {}, [], []
        # Files are dated in the past, so that no test waits for a file's second to end.
        self._clock = itertools.count(int(time.time()) - 100_000)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(self._listen(home))
        (home / "password").write_text(f"{PASSWORD}\n")
        config = {
            "host": "127.0.0.1",
            "port": self._server.get_port(),
            "username": "tpf",
            "hostKey": self.host_key.export_public_key().decode().strip(),
            "passwordFile": str(home / "password"),
        }
        super().__init__({"root": "/files"}, config)

    def put(self, key, data):
        path = self.folder / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (next(self._clock),) * 2)

    def get(self, key):
        path = self.folder / key
        return path.read_bytes() if path.is_file() else None

    def remove(self, key):
        (self.folder / key).unlink()

    def keys(self):
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return sorted(str(path.relative_to(self.folder)) for path in files)

    def hang_up(self):
        async def abort():
            for connection in self._connections:
                connection.abort()
                await connection.wait_closed()

        self._run(abort())

    def __exit__(self, *error):
        async def stop():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        super().__exit__()
        self.hang_up()
        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self, home):
        import asyncssh

        remote = self

        class Door(asyncssh.SSHServer):
            def connection_made(self, connection):
                remote._connections.append(connection)

            def password_auth_supported(self):
                return True

            def validate_password(self, username, password):
                remote.passwords_seen.append(password)
                return password == PASSWORD

            def public_key_auth_supported(self):
                return True

            def validate_public_key(self, username, key):
                return key.public_data == remote.user_key.public_data

        class Files(asyncssh.SFTPServer):
            def __getattribute__(self, name):
                method = super().__getattribute__(name)
                if override := remote.overrides.get(name):
                    return lambda *args: override(method, *args)
                return method

            def close(self, file):
                if file.writable():
                    file.flush()
                    os.utime(file.fileno(), (next(remote._clock),) * 2)
                super().close(file)

        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Door,
            server_host_keys=[self.host_key],
            sftp_factory=lambda channel: Files(channel, chroot=os.fsencode(home)),
            gss_host=None,
        )


@pytest.fixture
def sftp(tmp_path_factory):
    with Sftp(tmp_path_factory.mktemp("sftp")) as remote:
        yield remote
