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
    # An execution can end by a worker, a rescue or an operator, in a process that has not loaded
    # its parent. Whichever it is, the same commit leaves the chores that must follow.
    """CREATE FUNCTION tpf.note_ending() RETURNS trigger LANGUAGE plpgsql
    SET enable_seqscan = off AS $$
    DECLARE link tpf.handoffs;
    BEGIN
        SELECT * INTO link FROM tpf.handoffs WHERE child_id = NEW.id;
        IF link.request IS NOT NULL THEN
            INSERT INTO tpf.chores (pipeline_id, kind, execution_id)
            VALUES (link.parent_pipeline_id, 'child-ended', NEW.id);
            PERFORM pg_notify('tpf', 'chores');
        END IF;
        IF NEW.status = 'FAILED' THEN
            INSERT INTO tpf.chores (pipeline_id, kind, execution_id, payload)
            SELECT sink.id, 'error-report', NEW.id, convert_to(json_build_object(
                'id', concat_ws('.', NEW.id, NEW.fence, lower(sink.kind)), 'kind', sink.kind,
                'pipeline', (SELECT name FROM tpf.pipelines WHERE id = NEW.pipeline_id),
                'executionId', NEW.id, 'sourceKey', NEW.source_key, 'step', NEW.error_step,
                'errorCode', NEW.error_code, 'errorMessage', NEW.error_message, 'failedAt', now(),
                'parentPipeline',
                    (SELECT name FROM tpf.pipelines WHERE id = link.parent_pipeline_id),
                'parentExecutionId', link.parent_id)::text, 'UTF8')
            FROM (SELECT NEW.pipeline_id, 'EXECUTION_FAILED' UNION ALL
                SELECT link.parent_pipeline_id, 'BRANCH_FAILED' WHERE link.policy = 'AUX_OPTIONAL'
            ) sink(id, kind);
            PERFORM pg_notify('tpf', 'chores');
        END IF;
        RETURN NULL;
    END $$""",
    # A child has no objects, so an object's success never reaches the function.
    """CREATE TRIGGER note_ending AFTER UPDATE OF status ON tpf.executions FOR EACH ROW
        WHEN ((NEW.status = 'FAILED'
            OR NEW.objects IS NULL AND NEW.status IN ('SUCCEEDED', 'CANCELLED'))
            AND NEW.status <> OLD.status)
        EXECUTE FUNCTION tpf.note_ending()""",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
