"""Executions' keys, packed into pages for searching."""

from alembic import op

revision = "0006"
down_revision = "0005"

STATEMENTS = [
    # `keys` has a line for each of `ids`, and a line break at both ends.
    """CREATE TABLE tpf.key_pages (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        oldest uuid NOT NULL,
        newest uuid NOT NULL,
        pipeline_id integer NOT NULL,
        keys text COLLATE "C" NOT NULL,
        ids uuid[] NOT NULL
    )""",
    "CREATE INDEX key_pages_in_order ON tpf.key_pages (pipeline_id, oldest)",
    # A page stays below the size at which Postgres would compress it, and four fill a block.
    # Files that arrive one by one join the last page, by an update that no index notices.
    r"""CREATE FUNCTION tpf.page_keys() RETURNS trigger LANGUAGE plpgsql
    SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
    DECLARE part record;
    BEGIN
        FOR part IN SELECT pipeline_id, array_agg(id ORDER BY id) AS ids,
                string_agg(replace(source_key, E'\n', ' ') || E'\n', '' ORDER BY id) AS keys
            FROM (SELECT pipeline_id, id, source_key, sum(octet_length(source_key) + 17)
                OVER (PARTITION BY pipeline_id ORDER BY id) / 1800 AS page FROM added) sized
            GROUP BY pipeline_id, page ORDER BY pipeline_id, page
        LOOP
            UPDATE tpf.key_pages SET keys = keys || part.keys, ids = ids || part.ids,
                newest = greatest(newest, part.ids[cardinality(part.ids)])
            WHERE ctid = (SELECT ctid FROM tpf.key_pages WHERE pipeline_id = part.pipeline_id
                    ORDER BY oldest DESC LIMIT 1)
                AND oldest < part.ids[1] AND octet_length(keys) + octet_length(part.keys)
                    + 16 * (cardinality(ids) + cardinality(part.ids)) < 1900;
            IF NOT FOUND THEN
                INSERT INTO tpf.key_pages (oldest, newest, pipeline_id, keys, ids)
                VALUES (part.ids[1], part.ids[cardinality(part.ids)], part.pipeline_id,
                    E'\n' || part.keys, part.ids);
            END IF;
        END LOOP;
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER page_keys AFTER INSERT ON tpf.executions REFERENCING NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION tpf.page_keys()""",
    # A version can come back under another key.
    r"""CREATE FUNCTION tpf.page_new_key() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO tpf.key_pages (oldest, newest, pipeline_id, keys, ids)
        VALUES (NEW.id, NEW.id, NEW.pipeline_id,
            E'\n' || replace(NEW.source_key, E'\n', ' ') || E'\n', ARRAY[NEW.id]);
        RETURN NULL;
    END $$""",
    """CREATE TRIGGER page_new_key AFTER UPDATE OF source_key ON tpf.executions FOR EACH ROW
        WHEN (NEW.source_key <> OLD.source_key) EXECUTE FUNCTION tpf.page_new_key()""",
]


def upgrade() -> None:
    for statement in STATEMENTS:
        op.get_bind().exec_driver_sql(statement)
