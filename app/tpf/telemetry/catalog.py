"""Declares every metric, once. A scrape puts `tpf_` before a name, `_total` after a counter's."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from tpf.model.status import LIVE, Status

BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0)
"""The upper bounds, in seconds, of every histogram."""

PIPELINE = ("pipeline",)
SOURCE = ("pipeline", "source", "provider")
TARGET = ("pipeline", "target", "provider")
STEP = ("pipeline", "step")
AWAIT = ("pipeline", "step", "transport")
HANDOFF = ("pipeline", "step", "target")

ENDED = tuple(status for status in Status if status not in LIVE)
MOST_COUNTED = 100_000
"""Where `executions` stops counting, so that a backlog cannot make a scrape slow."""
UNTRACED = ("unknown", "forged", "expired", "invalid")
"""Why a reply that cannot be traced to a step is dropped. Its other labels are empty."""


class Metric(NamedTuple):
    kind: Literal["counter", "tally", "histogram", "gauge"]
    """A tally is a counter that is kept in Postgres; a gauge is read from there."""
    subject: tuple[str, ...]
    """The labels that name a part of a pipeline. Each such part has its series from the start."""
    help: str
    split: Mapping[str, tuple[str, ...]] = {}
    """Further labels, with the values that exist from the start."""


METRICS = {
    "object_ingest_listed_objects": Metric("counter", SOURCE, "Objects listed, at every poll."),
    "object_ingest_submitted": Metric("tally", SOURCE, "Inputs admitted as new work."),
    "object_ingest_duplicate": Metric(
        "counter", SOURCE, "Listed objects that were admitted before, at every poll."
    ),
    "object_ingest_failed": Metric("counter", SOURCE, "Polls that failed."),
    "object_publish_grouped_items": Metric("counter", TARGET, "Items in published objects."),
    "object_publish_published": Metric("counter", TARGET, "Objects published."),
    "object_publish_published_bytes": Metric("counter", TARGET, "Bytes in published objects."),
    "object_publish_failed": Metric("counter", TARGET, "Attempts to publish that failed."),
    "object_publish_write_duration_seconds": Metric(
        "histogram", TARGET, "Time to make an object visible and durable."
    ),
    "await_request_sent": Metric("counter", AWAIT, "Requests sent, resends included."),
    "await_send_failed": Metric("counter", AWAIT, "Sends that failed."),
    "await_request_timed_out": Metric("counter", AWAIT, "Requests with no reply by the deadline."),
    "await_reply_reused": Metric("counter", AWAIT, "Requests answered by an earlier reply."),
    "await_completion_admitted": Metric("tally", AWAIT, "Replies stored in time."),
    "await_completion_early_held": Metric(
        "counter", AWAIT, "Replies stored before anything could consume them."
    ),
    "await_completion_dropped": Metric(
        "counter",
        AWAIT,
        "Replies that resumed nothing.",
        {"reason": ("late", "duplicate", "conflict", "invalid")},
    ),
    "await_resume_released": Metric("counter", AWAIT, "Parked executions woken."),
    "executions_ended": Metric("counter", PIPELINE, "Executions that ended.", {"status": ENDED}),
    "execution_retries": Metric(
        "counter",
        PIPELINE,
        "Runs that will be repeated, by error code.",
        {"reason": ("STEP_ERROR", "OUTAGE", "RETRY_AFTER")},
    ),
    "rejected_items": Metric("counter", PIPELINE, "Items set aside by ended executions."),
    "step_duration_seconds": Metric("histogram", STEP, "Time that one run spent in a step."),
    "handoff_items": Metric("counter", HANDOFF, "Items handed to another pipeline."),
    "tap_dropped": Metric(
        "counter",
        HANDOFF,
        "Items that a mid-step observer did not get.",
        {"reason": ("overflow", "invalid", "outage", "backlog")},
    ),
    "error_sink_reports": Metric(
        "counter", PIPELINE, "Reports sent to the error sink.", {"status": ("delivered", "failed")}
    ),
    "database_up": Metric("gauge", (), "1 if Postgres answered this scrape."),
    "executions": Metric(
        "gauge",
        PIPELINE,
        f"Executions in each unfinished status, and failed ones, up to {MOST_COUNTED:,}.",
        {"status": (*LIVE, Status.FAILED)},
    ),
    "oldest_execution_age_seconds": Metric(
        "gauge",
        PIPELINE,
        "Time since the admission of the first execution in a status; 0 if there is none.",
        {"status": (*LIVE, Status.FAILED)},
    ),
    "await_requests": Metric(
        "gauge", AWAIT, "Requests that wait their turn or a reply.", {"status": ("unsent", "sent")}
    ),
    "source_last_poll_age_seconds": Metric("gauge", SOURCE, "Time since the last good poll."),
    "source_last_arrival_age_seconds": Metric("gauge", SOURCE, "Time since an object arrived."),
    "source_poll_failing": Metric("gauge", SOURCE, "1 if the last poll failed."),
    "pipeline_paused": Metric("gauge", PIPELINE, "1 while the pipeline is paused."),
    "workers": Metric("gauge", PIPELINE, "Worker processes with a current lease."),
    "chores_failing": Metric(
        "gauge", PIPELINE, "Archiving, hand-offs and other side work whose last try failed."
    ),
}
