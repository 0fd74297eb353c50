"""Finds the sightings that were rewritten, and those of duplicates."""

from alembic import op

revision = "0005"
down_revision = "0004"

# Both indexes are partial, so a key that is seen once enters neither.
STATEMENTS = [
    "CREATE SEQUENCE tpf.revisions",
    "ALTER TABLE tpf.sightings ADD revision bigint",
    """CREATE INDEX sightings_revised ON tpf.sightings (pipeline_id, revision)
        WHERE revision IS NOT NULL""",
    "CREATE INDEX sightings_of_duplicates ON tpf.sightings (identity) WHERE duplicates > 0",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
