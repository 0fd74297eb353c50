"""The ledger, executions, awaits and publications."""

from alembic import op

revision = "0001"
down_revision = None

STATEMENTS = [
    """CREATE TABLE tpf.pipelines (
        id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        name text NOT NULL UNIQUE,
        paused boolean NOT NULL DEFAULT false,
        key_shape jsonb NOT NULL,
        polled_at timestamptz,
        arrived_at timestamptz,
        poll_error text
    )""",
    """CREATE TABLE tpf.workers (
        id uuid PRIMARY KEY,
        host text NOT NULL,
        supervisor_pid integer NOT NULL,
        pid integer NOT NULL,
        pipeline_ids integer[] NOT NULL,
        started_at timestamptz NOT NULL DEFAULT now(),
        lease_until timestamptz NOT NULL
    )""",
    """CREATE TABLE tpf.ledger (
        identity uuid PRIMARY KEY,
        execution_id uuid NOT NULL,
        admitted_at timestamptz NOT NULL DEFAULT now(),
        pipeline_id integer NOT NULL,
        generation integer NOT NULL DEFAULT 0,
        source_key text COLLATE "C" NOT NULL,
        outcome text
    )""",
    "CREATE INDEX ledger_by_key ON tpf.ledger (source_key, pipeline_id)",
    """CREATE TABLE tpf.sightings (
        pipeline_id integer NOT NULL,
        duplicates integer NOT NULL DEFAULT 0,
        identity uuid NOT NULL,
        seen_at timestamptz NOT NULL DEFAULT now(),
        key text COLLATE "C" NOT NULL,
        fingerprint text NOT NULL,
        PRIMARY KEY (key, pipeline_id)
    )""",
    "CREATE SEQUENCE tpf.arrivals",
    # The low fill factor keeps the update that reserves outputs on its page, out of the indexes.
    """CREATE TABLE tpf.executions (
        id uuid PRIMARY KEY,
        identity uuid NOT NULL,
        arrival bigint NOT NULL DEFAULT nextval('tpf.arrivals'),
        created_at timestamptz NOT NULL DEFAULT now(),
        pipeline_id integer NOT NULL,
        fence integer NOT NULL DEFAULT 0,
        attempt integer NOT NULL DEFAULT 1,
        failures integer NOT NULL DEFAULT 0,
        outages integer NOT NULL DEFAULT 0,
        losses integer NOT NULL DEFAULT 0,
        reopened integer NOT NULL DEFAULT 0,
        generation integer NOT NULL DEFAULT 0,
        suspect boolean NOT NULL DEFAULT false,
        outdated boolean NOT NULL DEFAULT false,
        delivered boolean NOT NULL DEFAULT false,
        status text COLLATE "C" NOT NULL DEFAULT 'QUEUED',
        source_key text COLLATE "C" NOT NULL,
        objects bytea,
        body bytea,
        worker_id uuid,
        due_at timestamptz,
        parked_on bigint,
        publishing text,
        totals jsonb,
        error_code text,
        error_message text,
        error_step text,
        started_at timestamptz,
        finished_at timestamptz
    ) WITH (fillfactor = 40, autovacuum_vacuum_scale_factor = 0.01)""",
    """CREATE INDEX executions_unfinished ON tpf.executions (pipeline_id, status, arrival)
        WHERE status <> 'SUCCEEDED'""",
    "CREATE INDEX executions_due ON tpf.executions (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX executions_by_pipeline ON tpf.executions (pipeline_id, id)",
    """CREATE TABLE tpf.items (
        execution_id uuid NOT NULL,
        position bigint NOT NULL,
        origin bigint NOT NULL,
        step integer NOT NULL,
        kind text COLLATE "C" NOT NULL,
        payload bytea NOT NULL,
        reason text,
        PRIMARY KEY (execution_id, kind, step, position)
    )""",
    """CREATE TABLE tpf.gates (
        id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        pipeline_id integer NOT NULL,
        step text NOT NULL,
        transport text NOT NULL,
        tokens double precision NOT NULL DEFAULT 1,
        refilled_at timestamptz NOT NULL DEFAULT now(),
        in_flight_at_most bigint,
        UNIQUE (pipeline_id, step)
    )""",
    """CREATE TABLE tpf.units (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        execution_id uuid NOT NULL,
        gate_id integer NOT NULL,
        reopened integer NOT NULL,
        streaming boolean NOT NULL,
        emits_timeouts boolean NOT NULL,
        sealed boolean NOT NULL DEFAULT false,
        abandoned boolean NOT NULL DEFAULT false,
        shared boolean NOT NULL DEFAULT false,
        dormant boolean NOT NULL DEFAULT false,
        has_sent boolean NOT NULL DEFAULT false,
        items bigint NOT NULL DEFAULT 0,
        requests bigint NOT NULL DEFAULT 0,
        reused bigint NOT NULL DEFAULT 0,
        unsent bigint NOT NULL DEFAULT 0,
        unsent_from bigint NOT NULL DEFAULT 0,
        in_flight bigint NOT NULL DEFAULT 0,
        timed_out bigint NOT NULL DEFAULT 0,
        failed bigint NOT NULL DEFAULT 0,
        broken boolean NOT NULL
            GENERATED ALWAYS AS (failed > 0 OR (timed_out > 0 AND NOT emits_timeouts)) STORED,
        totals jsonb,
        created_at timestamptz NOT NULL DEFAULT now(),
        served_at timestamptz NOT NULL DEFAULT '-infinity',
        sealed_at timestamptz,
        parked_at timestamptz,
        released_at timestamptz
    )""",
    "CREATE INDEX units_by_execution ON tpf.units (execution_id)",
    """CREATE INDEX units_sendable ON tpf.units (gate_id, served_at, id)
        WHERE unsent > 0 AND (sealed OR streaming) AND NOT abandoned AND NOT broken
            AND NOT dormant""",
    "CREATE INDEX units_in_flight ON tpf.units (gate_id) WHERE in_flight > 0",
    "CREATE INDEX units_shared ON tpf.units (gate_id) WHERE shared",
    """CREATE FUNCTION tpf.wake_units() RETURNS trigger LANGUAGE plpgsql
    SET enable_seqscan = off AS $$ BEGIN
        UPDATE tpf.units SET dormant = false WHERE execution_id = NEW.id AND dormant;
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER wake_units AFTER UPDATE OF reopened ON tpf.executions
        FOR EACH ROW EXECUTE FUNCTION tpf.wake_units()""",
    """CREATE TABLE tpf.unit_chunks (
        unit_id bigint NOT NULL,
        stop bigint NOT NULL,
        origins bigint[] NOT NULL,
        keys uuid[] NOT NULL,
        editions integer[] NOT NULL,
        passing bytea[] NOT NULL,
        PRIMARY KEY (unit_id, stop)
    )""",
    "ALTER TABLE tpf.unit_chunks ALTER keys SET STORAGE EXTERNAL",
    """CREATE TABLE tpf.interactions (
        key uuid PRIMARY KEY,
        unit_id bigint NOT NULL,
        position bigint NOT NULL,
        gate_id integer NOT NULL,
        edition integer NOT NULL DEFAULT 0,
        sends integer NOT NULL DEFAULT 0,
        failures integer NOT NULL DEFAULT 0,
        kept boolean NOT NULL,
        state text COLLATE "C" NOT NULL DEFAULT 'unsent',
        request bytea NOT NULL,
        reply bytea,
        error text,
        sender uuid,
        sent_at timestamptz,
        deadline timestamptz,
        resend_at timestamptz,
        answered_at timestamptz
    ) WITH (autovacuum_vacuum_scale_factor = 0.01)""",
    """CREATE INDEX interactions_unsent ON tpf.interactions (unit_id, position)
        WHERE state = 'unsent'""",
    "CREATE INDEX interactions_sent ON tpf.interactions (gate_id, deadline) WHERE state = 'sent'",
    """CREATE INDEX interactions_resend ON tpf.interactions (gate_id, resend_at)
        WHERE resend_at IS NOT NULL""",
    # The units' counters follow the rows, so that no statement can let them drift.
    """CREATE FUNCTION tpf.count_added() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE tpf.units u SET unsent = u.unsent + d.n
        FROM (SELECT unit_id, count(*) AS n FROM added GROUP BY unit_id) d WHERE u.id = d.unit_id;
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER count_added AFTER INSERT ON tpf.interactions REFERENCING NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION tpf.count_added()""",
    """CREATE FUNCTION tpf.count_changed() RETURNS trigger LANGUAGE plpgsql
    SET plan_cache_mode = force_custom_plan AS $$ BEGIN
        -- In one order, since replies are stored while requests are sent.
        PERFORM FROM tpf.units WHERE id = ANY(ARRAY(
            SELECT unit_id FROM added UNION SELECT unit_id FROM removed)) ORDER BY id FOR UPDATE;
        UPDATE tpf.units u SET
            unsent = u.unsent + d.unsent, in_flight = u.in_flight + d.sent,
            timed_out = u.timed_out + d.timed_out, failed = u.failed + d.failed,
            has_sent = u.has_sent OR d.sent > 0,
            -- Where to look for the next to send, past those that vacuum has yet to remove.
            unsent_from = CASE WHEN d.unsent = 0 AND d.first IS NULL THEN u.unsent_from
                ELSE coalesce((SELECT position FROM tpf.interactions
                    WHERE unit_id = u.id AND state = 'unsent'
                        AND position >= least(u.unsent_from, d.first)
                    ORDER BY position LIMIT 1), u.items + 1) END,
            served_at = CASE WHEN d.sent > 0 THEN clock_timestamp() ELSE u.served_at END
        FROM (
            SELECT unit_id, min(position) FILTER (WHERE n = 1 AND state = 'unsent') AS first,
                sum(n * (state = 'unsent')::int) AS unsent,
                sum(n * (state = 'sent')::int) AS sent,
                sum(n * (state = 'timed_out')::int) AS timed_out,
                sum(n * (state = 'failed')::int) AS failed
            FROM (
                SELECT unit_id, position, state, 1 AS n FROM added
                UNION ALL SELECT unit_id, position, state, -1 FROM removed
            ) change GROUP BY unit_id
        ) d
        WHERE u.id = d.unit_id
            AND ((d.unsent, d.sent, d.timed_out, d.failed) <> (0, 0, 0, 0) OR d.first IS NOT NULL);
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER count_changed AFTER UPDATE ON tpf.interactions
        REFERENCING OLD TABLE AS removed NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION tpf.count_changed()""",
    """CREATE TABLE tpf.publications (
        execution_id uuid NOT NULL,
        position bigint NOT NULL,
        arrival bigint NOT NULL,
        size bigint NOT NULL,
        items bigint NOT NULL,
        pipeline_id integer NOT NULL,
        fence integer NOT NULL,
        round text COLLATE "C" NOT NULL,
        target text COLLATE "C" NOT NULL,
        key text COLLATE "C" NOT NULL,
        owner text COLLATE "C" NOT NULL,
        family text COLLATE "C" NOT NULL,
        checksum text NOT NULL,
        handle text,
        content_type text,
        metadata jsonb,
        displaced_by text COLLATE "C",
        PRIMARY KEY (execution_id, round, position)
    )""",
    """CREATE UNIQUE INDEX publications_by_key ON tpf.publications (key, target, pipeline_id)
        WHERE displaced_by IS NULL""",
    """CREATE INDEX publications_by_owner ON tpf.publications (owner, pipeline_id, family)
        WHERE displaced_by IS NULL""",
    """CREATE INDEX publications_displaced ON tpf.publications (displaced_by, target, key)
        WHERE displaced_by IS NOT NULL""",
    """CREATE TABLE tpf.staging_notes (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        worker_id uuid NOT NULL,
        execution_id uuid NOT NULL,
        pipeline_id integer NOT NULL,
        target text NOT NULL,
        note text NOT NULL
    )""",
    "CREATE INDEX staging_notes_by_execution ON tpf.staging_notes (execution_id)",
    """CREATE TABLE tpf.chores (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        pipeline_id integer NOT NULL,
        kind text NOT NULL,
        execution_id uuid,
        payload bytea,
        worker_id uuid,
        due_at timestamptz NOT NULL DEFAULT now(),
        failures integer NOT NULL DEFAULT 0,
        error text
    )""",
    "CREATE INDEX chores_due ON tpf.chores (pipeline_id, due_at) WHERE worker_id IS NULL",
    "CREATE INDEX chores_by_execution ON tpf.chores (execution_id)",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
