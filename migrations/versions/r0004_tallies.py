"""The counts that commit with what they count, and stored requests for a poll."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.get_bind().exec_driver_sql(
        """CREATE TABLE tpf.tallies (
            server text COLLATE "C" NOT NULL,
            name text COLLATE "C" NOT NULL,
            subject integer NOT NULL,
            total bigint NOT NULL,
            counted_at timestamptz NOT NULL DEFAULT now(),
            PRIMARY KEY (server, name, subject)
        ) WITH (fillfactor = 50)"""
    )
    op.get_bind().exec_driver_sql(
        "ALTER TABLE tpf.pipelines ADD poll_asked boolean NOT NULL DEFAULT false"
    )
