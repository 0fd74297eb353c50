"""Links between pipelines."""

from alembic import op

revision = "0003"
down_revision = "0002"

STATEMENTS = [
    """CREATE TABLE tpf.handoffs (
        child_id uuid PRIMARY KEY,
        identity uuid NOT NULL,
        parent_id uuid NOT NULL,
        position bigint NOT NULL,
        origin bigint NOT NULL,
        parent_pipeline_id integer NOT NULL,
        reopened integer NOT NULL,
        request uuid,
        step text NOT NULL,
        receiver text NOT NULL,
        policy text NOT NULL
    )""",
    "CREATE INDEX handoffs_by_parent ON tpf.handoffs (parent_id, origin)",
    "CREATE INDEX handoffs_by_request ON tpf.handoffs (request) WHERE request IS NOT NULL",
    "CREATE SEQUENCE tpf.checkpoint_order",
    """CREATE TABLE tpf.checkpoints (
        execution_id uuid PRIMARY KEY,
        sequence bigint NOT NULL DEFAULT nextval('tpf.checkpoint_order'),
        pipeline_id integer NOT NULL
    )""",
    "CREATE INDEX checkpoints_in_order ON tpf.checkpoints (pipeline_id, sequence)",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
