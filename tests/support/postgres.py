"""A real Postgres for each test process, and a fresh database for each test."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import asyncpg
import pytest

from tpf.settings import Settings
from tpf.store import embedded
from tpf.store.embedded_cluster import SYSTEM_FOLDER
from tpf.testing.databases import empty_database as temporary_database


def finish(coroutine):
    """Runs a coroutine to its end, whether or not this thread has a running loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()


def sql(url, query, *args):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return await connection.fetch(query, *args)
        finally:
            await connection.close()

    return finish(fetch())


def remove_embedded_data(folder):
    """Deletes the data of every state folder under `folder`; root's lies outside it."""
    for id_file in folder.rglob("postgres.id"):
        if name := id_file.read_text().strip():
            shutil.rmtree(SYSTEM_FOLDER / name, ignore_errors=True)
    for data in list(folder.rglob("postgres/server")):
        shutil.rmtree(data, ignore_errors=True)


@contextmanager
def embedded_server(state_dir):
    try:
        with embedded.database_url(Settings(state_dir=state_dir)) as url:
            yield url
    finally:
        remove_embedded_data(state_dir)


def docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@pytest.fixture(scope="session")
def postgres_url(tmp_path_factory):
    """The server that holds the tests' databases."""
    if url := os.environ.get("TPF_DATABASE_URL"):
        yield url
    elif docker_answers():
        from testcontainers.postgres import PostgresContainer

        container = PostgresContainer("postgres:18", driver=None)
        with container.with_command("postgres -c max_connections=200"):
            yield container.get_connection_url()
    else:
        with embedded_server(tmp_path_factory.mktemp("postgres")) as url:
            yield url


@pytest.fixture(scope="session")
def migrated_template(postgres_url):
    from tpf.store.migrate import migrate

    with temporary_database(postgres_url) as url:
        finish(migrate(url))
        yield sql(url, "SELECT current_database()")[0][0]


@pytest.fixture
def database_url(postgres_url, migrated_template):
    """A database of this test's own, with the schema in place."""
    with temporary_database(postgres_url, migrated_template) as url:
        yield url


@pytest.fixture
def empty_database_url(postgres_url):
    """A database of this test's own that was never migrated."""
    with temporary_database(postgres_url) as url:
        yield url
