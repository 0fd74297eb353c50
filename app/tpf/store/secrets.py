"""Secrets that are generated once, and shared by every process on the database."""

from secrets import token_hex

from tpf.store.database import Tx

API_TOKEN = "api_token"
SIGNING_KEY = "signing_key"


async def secret(tx: Tx, name: str) -> str:
    while not (found := await tx.fetchval("SELECT value FROM tpf.secrets WHERE name = $1", name)):
        await tx.execute(
            "INSERT INTO tpf.secrets VALUES ($1, $2) ON CONFLICT DO NOTHING", name, token_hex(32)
        )
    return str(found)
