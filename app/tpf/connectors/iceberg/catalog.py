"""Reaches a table's catalog and warehouse, and turns their failures into a line with no secret."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import sqlalchemy
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io import load_file_io
from pyiceberg.table import Table

from tpf.connectors.protocol import STAGING_PREFIX
from tpf.connectors.s3_settings import Config
from tpf.model.errors import Outage, PermanentError

_DEFAULT_NAME = "tpf"
_SECRET_NAME = re.compile("secret|token|password|credential|key|authorization|auth", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)[^/:@]*:(.+)@|password=([^&]+)")
_UNAVAILABLE = (
    OSError,
    sqlalchemy.exc.SQLAlchemyError,
    exceptions.RESTError,
    exceptions.ServerError,
    exceptions.CommitStateUnknownException,
)


class TablePlace:
    """One table's catalog and warehouse. Building it touches neither."""

    def __init__(
        self,
        name: str,
        warehouse: str,
        properties: Mapping[str, str],
        s3: Mapping[str, Any],
        *,
        base: Path,
        database_url: str,
        patience: float,
    ) -> None:
        """`patience` is how long a paused process may hold a row of the default catalog."""
        self.name = name
        self._warehouse = warehouse.rstrip("/")
        if "://" not in warehouse:
            self._warehouse = os.path.abspath(base / os.path.expanduser(warehouse))
        self._given = dict(properties)
        self._s3 = Config.model_validate(s3)
        self._database_url = database_url
        self._patience = patience
        self._secrets: set[str] = set()
        self._catalog: Catalog | None = None
        self._opening = threading.Lock()

    @property
    def location(self) -> str | None:
        """Where the table's files go. None if the catalog has a warehouse of its own."""
        if "warehouse" in self._given:
            return None
        return f"{self._warehouse}/{self.name.replace('.', '/')}"

    def catalog(self) -> Catalog:
        with self._opening:
            self._catalog = self._catalog or self._open()
            return self._catalog

    def load(self) -> Table | None:
        try:
            return self.catalog().load_table(self.name)
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return None

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except _UNAVAILABLE as error:
            self._catalog = None  # Its credentials may have expired.
            raise Outage(
                f"The table {self.name} is not available: {self._reason(error)}. "
                "Check the target's catalog and location.warehouse."
            ) from None

    def check_location(self, table: Table) -> None:
        if self.location and not f"{table.location()}/".removeprefix("file://").startswith(
            f"{self._warehouse.removeprefix('file://')}/"
        ):
            raise PermanentError(
                f"The table {self.name} is at {table.location()}, outside {self._warehouse}. "
                "Correct location.warehouse, or name another table."
            )

    def probe(self) -> None:
        with self.explained():
            table = self.load()
            if table is not None:
                self.check_location(table)
            folder = table.location() if table else self._warehouse
            # A check creates no folder, so it asks the nearest one that exists.
            while "://" not in folder and not os.path.lexists(folder):
                folder = os.path.dirname(folder)
            files = table.io if table else load_file_io(self.catalog().properties)
            file = f"{folder}/{STAGING_PREFIX}probe-{os.urandom(6).hex()}"
            files.new_output(file).create().close()
            files.delete(file)

    def _open(self) -> Catalog:
        properties = {"py-io-impl": "tpf.connectors.iceberg.durable_io.DurableIO"}
        if self._warehouse.startswith("s3://"):
            properties |= _s3_properties(self._s3)
        is_ours = self._given.keys().isdisjoint({"name", "type", "uri", "py-catalog-impl"})
        if is_ours:
            uri = "postgresql+psycopg2://" + self._database_url.partition("://")[2]
            properties |= {"type": "sql", "uri": uri, "pool_pre_ping": "true"}
        properties |= self._given
        self._secrets |= _secrets_in(properties)
        name = properties.pop("name", _DEFAULT_NAME)
        try:
            catalog = _load(name, properties)
        except (ValueError, exceptions.NotInstalledError, ImportError) as error:
            reason = self._reason(error)
            raise PermanentError(f"The catalog of {self.name} is set wrongly: {reason}.") from None
        if is_ours:
            limit = f"SET LOCAL idle_in_transaction_session_timeout = {int(self._patience * 1000)}"
            engine = catalog.engine  # type: ignore[attr-defined]
            sqlalchemy.event.listen(engine, "begin", lambda link: link.exec_driver_sql(limit))
        return catalog

    def _reason(self, error: BaseException) -> str:
        text = str(error)
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return text.strip().partition("\n")[0].rstrip(".") or type(error).__name__


def _load(name: str, properties: dict[str, str]) -> Catalog:
    # Two processes may both find that a SQL catalog's own tables are missing.
    with suppress(sqlalchemy.exc.IntegrityError, sqlalchemy.exc.ProgrammingError):
        return load_catalog(name, **properties)
    return load_catalog(name, **properties)


def _secrets_in(properties: Mapping[str, str]) -> set[str]:
    found = {value for name, value in properties.items() if _SECRET_NAME.search(name)}
    for match in _URL_PASSWORD.finditer(properties.get("uri", "")):
        found |= {match[1] or match[2], unquote(match[1] or match[2])}
    return found - {""}


def _s3_properties(config: Config) -> dict[str, str]:
    """What boto3 makes of the binding and the AWS settings, in pyiceberg's words."""
    from tpf.connectors.s3_client import Bucket
    from tpf.connectors.s3_settings import Location

    client: Any = Bucket(Location(bucket="warehouse"), config, 1)._connect()
    found = {"s3.connect-timeout": "10", "s3.request-timeout": "60"}
    if not client.meta.endpoint_url.endswith(".amazonaws.com"):
        found |= {"s3.endpoint": client.meta.endpoint_url, "s3.region": "us-east-1"}
    if client.meta.region_name != "aws-global":
        found["s3.region"] = client.meta.region_name
    if config.path_style is False:
        found["s3.force-virtual-addressing"] = "true"
    # Otherwise Arrow finds the same credentials by itself, and renews them.
    if (config.profile or config.access_key_id_env) and (credentials := client._get_credentials()):
        names = ("s3.access-key-id", "s3.secret-access-key", "s3.session-token")
        values = credentials.get_frozen_credentials()
        found |= {name: value for name, value in zip(names, values, strict=False) if value}
    return found
