"""Small pipelines that load a table, and the table as another program reads it."""

import json
from contextlib import contextmanager


def table_pipeline(project, payload=None, top=None, **target):
    document = {
        "appName": "load",
        "sources": {
            "inbox": {
                "provider": "filesystem",
                "location": {"root": "./inbox"},
                "poll": {"settle": "PT0S"},
                "payload": {"mode": "records", **(payload or {})},
            }
        },
        "input": {"from": "inbox"},
        "publish": {
            "lake": {
                "kind": "table",
                "provider": "iceberg",
                "table": "shop.sales",
                "location": {"warehouse": "./ware house#1"},
                **target,
            }
        },
        "output": {"to": "lake"},
    }
    for key, value in (top or {}).items():
        document[key] = document.get(key, {}) | value if isinstance(value, dict) else value
    (project / "inbox").mkdir(exist_ok=True)
    project.write("pipeline.yaml", json.dumps(document, indent=1))


@contextmanager
def opened(database_url, name="shop.sales", **properties):
    from pyiceberg.catalog import load_catalog

    uri = "postgresql+psycopg2://" + database_url.partition("://")[2]
    with load_catalog("tpf", **{"type": "sql", "uri": uri, **properties}) as catalog:
        yield catalog.load_table(name)


def _order(row):
    return (
        [(value is None, value) for value in row] if isinstance(row, tuple) else (row is None, row)
    )


def rows(project, *columns, **options):
    """Sorted tuples, or bare values for one column."""
    with opened(project.database_url, **options) as table:
        found = table.scan().to_arrow().select(columns).to_pylist()
    values = (tuple(row.values()) if len(columns) > 1 else row[columns[0]] for row in found)
    return sorted(values, key=_order)


def stray_files(project, name="shop.sales"):
    """Data files that no snapshot has ever held."""
    with opened(project.database_url, name) as table:
        known = {
            entry.data_file.file_path
            for snapshot in table.snapshots()
            for manifest in snapshot.manifests(table.io)
            for entry in manifest.fetch_manifest_entry(table.io)
        }
    return {str(path) for path in project.root.rglob("*.parquet")} - known
