"""Upper-cases the objects below a prefix with each provider's own client, eight at a time. It
keeps no state, and its writes are neither conditional nor, on SFTP, whole or synced."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncssh
from azure.storage.blob import ContainerClient
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage import Client

AT_ONCE = 8


def timed(convert, listing):
    start = time.perf_counter()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(convert, listing))
    return time.perf_counter() - start


def gcs(location, config, prefix):
    options = {"api_endpoint": config["endpoint"]}
    bucket = Client("-", AnonymousCredentials(), client_options=options).bucket(location["bucket"])

    def convert(blob):
        bucket.blob(f"out/{blob.name}").upload_from_string(blob.download_as_bytes().upper())

    return timed(convert, bucket.list_blobs(prefix=prefix))


def azure(location, config, prefix):
    key = Path(config["accountKeyFile"]).read_text()
    credential = {"account_name": config["account"], "account_key": key}
    client = ContainerClient(config["endpoint"], location["container"], credential)

    def convert(name):
        client.upload_blob(f"out/{name}", client.download_blob(name).readall().upper())

    return timed(convert, client.list_blob_names(name_starts_with=prefix))


def sftp(location, config, prefix):
    return asyncio.run(_sftp(location, config, prefix))


async def _sftp(location, config, prefix):
    async def convert(names):
        for name in names:
            async with client.open(f"{prefix}{name}", "rb") as file:
                content = await file.read()
            async with client.open(f"out/{prefix}{name}", "wb") as file:
                await file.write(content.upper())

    connecting = asyncssh.connect(
        config["host"],
        config["port"],
        username=config["username"],
        password=Path(config["passwordFile"]).read_text().strip(),
        known_hosts=([asyncssh.import_public_key(config["hostKey"])], [], []),
        client_keys=None,
        agent_path=None,
        config=None,
    )
    async with connecting as connection, connection.start_sftp_client() as client:
        await client.chdir(location["root"])
        start = time.perf_counter()
        await client.makedirs(f"out/{prefix}")
        names = iter(set(await client.listdir(prefix)) - {".", ".."})
        await asyncio.gather(*(convert(names) for _ in range(AT_ONCE)))
        return time.perf_counter() - start
