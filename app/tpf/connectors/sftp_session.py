"""One SSH connection that blocking callers share, with a deadline on every call."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import asyncssh

from tpf.connectors.secret import read_secret
from tpf.connectors.sftp_settings import Config
from tpf.model.errors import Outage

T = TypeVar("T")

CHUNK_BYTES = 1 << 20
"""What one call moves, as many requests in flight at once."""
ABSENT = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)

_LOST = (
    asyncssh.SFTPConnectionLost,
    asyncssh.SFTPNoConnection,
    asyncssh.DisconnectError,
    asyncssh.ChannelOpenError,
    OSError,
)


class Session:
    """Connects on first use, and again after a connection was lost."""

    def __init__(self, config: Config, base: Path) -> None:
        self._config = config
        self._base = base
        self.name = f"SFTP server {config.host}:{config.port}"
        self._starting = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._login: asyncio.Task[asyncssh.SFTPClient] | None = None
        self._connection: asyncssh.SSHClientConnection | None = None

    def call(self, work: Callable[[asyncssh.SFTPClient], Awaitable[T]]) -> T:
        """Raises `Outage`, or the `SFTPError` with which the server refused the work."""
        with self._starting:
            if self._running is None:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=loop.run_forever, name="tpf-sftp", daemon=True)
                thread.start()
                self._running = loop, thread
            outcome = asyncio.run_coroutine_threadsafe(self._call(work), self._running[0])
        return outcome.result()

    def change(self, work: Callable[[asyncssh.SFTPClient], Awaitable[T]], what: str) -> T:
        """As `call`, for work that only a full or misconfigured server refuses."""
        try:
            return self.call(work)
        except asyncssh.SFTPError as error:
            raise self.refusal(what, error) from None

    def refusal(self, what: str, error: asyncssh.SFTPError) -> Outage:
        return Outage(f"{self.name} refused to {what}: {error.reason}.")

    def release(self, file: asyncssh.SFTPClientFile) -> None:
        """Closes a file that was only read. The garbage collector may call this from any thread,
        the connection's own included, so it does not wait."""

        async def close() -> None:
            with suppress(asyncssh.Error, OSError):
                await file.close()

        if running := self._running:
            asyncio.run_coroutine_threadsafe(close(), running[0])

    def close(self) -> None:
        with self._starting:
            if self._running is not None:
                (loop, thread), self._running = self._running, None
                asyncio.run_coroutine_threadsafe(self._hang_up(), loop).result()
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()

    async def _hang_up(self) -> None:
        if self._connection is not None:
            self._connection.abort()
        await asyncio.gather(
            *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
        )
        self._login = self._connection = None

    async def _call(self, work: Callable[[asyncssh.SFTPClient], Awaitable[T]]) -> T:
        # Callers share one attempt, so that a wrong password does not get the account locked.
        if self._login is None or (self._login.done() and not self._is_connected()):
            self._login = asyncio.create_task(self._log_in())
        login = self._login
        client = await login
        connection = self._connection
        assert connection is not None
        try:
            async with asyncio.timeout(self._config.timeout):
                return await work(client)
        except _LOST as error:
            # A file opened on an earlier connection fails too, and must not end this one.
            if isinstance(error, TimeoutError) or not await self._answers(client):
                connection.abort()
                if self._login is login:
                    self._login = None
            raise self._outage(error) from None

    async def _answers(self, client: asyncssh.SFTPClient) -> bool:
        with suppress(asyncssh.Error, OSError):
            await asyncio.wait_for(client.realpath("."), self._config.timeout)
            return True
        return False

    def _is_connected(self) -> bool:
        return self._connection is not None and not self._connection.is_closed()

    async def _log_in(self) -> asyncssh.SFTPClient:
        options, connection = self._options(), None
        try:
            async with asyncio.timeout(self._config.timeout):
                connection = await asyncssh.connect(self._config.host, self._config.port, **options)
                client = await connection.start_sftp_client(path_errors="surrogateescape")
        except (asyncssh.Error, OSError) as error:
            if connection is not None:
                connection.abort()
            raise self._outage(error) from None
        self._connection = connection
        return client

    def _outage(self, error: Exception) -> Outage:
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            setting = "hostKey" if self._config.host_key else "knownHostsFile"
            why = (
                "has an unknown or changed host key, so no credentials were sent. "
                f"Confirm the key with the server's owner, then update {setting}"
            )
        elif isinstance(error, asyncssh.PermissionDenied):
            why = f'refused the credentials of "{self._config.username}"'
        elif isinstance(error, TimeoutError):
            why = f"did not answer within {self._config.timeout:g} s"
        elif isinstance(error, OSError) and (error.errno or 0) > 0:
            why = f"is unreachable: {os.strerror(error.errno or 0)}"
        else:
            why = f"is unreachable: {' '.join(str(error).split())}"
        return Outage(f"{self.name} {why}.")

    def _options(self) -> dict[str, Any]:
        return {
            "username": self._config.username,
            "password": read_secret(self._config, "password", self._base),
            "client_keys": self._client_keys(),
            "known_hosts": self._known_hosts(),
            # Keeps firewalls from dropping the connection between polls.
            "keepalive_interval": self._config.timeout,
            # Left out, each of these falls back on ~/.ssh, an agent or Kerberos.
            "config": None,
            "agent_path": None,
            "gss_host": None,
            "x509_trusted_certs": None,
            "x509_trusted_cert_paths": None,
        }

    def _client_keys(self) -> list[asyncssh.SSHKey] | None:
        text = read_secret(self._config, "private_key", self._base)
        if text is None:
            return None
        passphrase = read_secret(self._config, "passphrase", self._base)
        try:
            return [asyncssh.import_private_key(text, passphrase)]
        except ValueError as error:
            raise Outage(f"Cannot use the private key for {self.name}: {error}.") from None

    def _known_hosts(self) -> object:
        try:
            if file := self._config.known_hosts_file:
                return asyncssh.read_known_hosts(str(self._base / Path(file).expanduser()))
            lines = (self._config.host_key or "").strip().splitlines()
            return [asyncssh.import_public_key(line) for line in lines if line], [], []
        except (OSError, ValueError) as error:
            raise Outage(f"Cannot read the host key of {self.name}: {error}.") from None
