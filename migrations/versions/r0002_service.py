"""What the service keeps: secrets, digests of bodies, dropped replies, pruning and timings."""

from alembic import op

revision = "0002"
down_revision = "0001"

STATEMENTS = [
    "CREATE TABLE tpf.secrets (name text PRIMARY KEY, value text NOT NULL)",
    "CREATE TABLE tpf.submissions (identity uuid PRIMARY KEY, digest uuid NOT NULL)",
    """CREATE TABLE tpf.dropped_replies (
        unit_id bigint NOT NULL,
        reason text COLLATE "C" NOT NULL,
        replies bigint NOT NULL,
        PRIMARY KEY (unit_id, reason)
    )""",
    """CREATE TABLE tpf.pruned_units (
        unit_id bigint PRIMARY KEY,
        execution_id uuid NOT NULL,
        finished_at timestamptz NOT NULL,
        gate_id integer NOT NULL
    )""",
    "CREATE INDEX pruned_units_by_gate ON tpf.pruned_units (gate_id, finished_at)",
    "ALTER TABLE tpf.publications ADD reserved_at timestamptz NOT NULL DEFAULT now()",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
