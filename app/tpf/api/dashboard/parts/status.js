// The name and colour of each status, and the operations that it allows.

import { h } from "../dom.js";

export const STATUSES = {
  QUEUED: { label: "Queued", tone: "idle", cancel: true },
  RUNNING: { label: "Running", tone: "busy", cancel: true },
  WAITING_EXTERNAL: { label: "Waiting", tone: "wait", cancel: true },
  WAIT_RETRY: { label: "Retrying", tone: "warn", retry: true, cancel: true },
  FAILED: { label: "Failed", tone: "bad", retry: true, cancel: true },
  SUCCEEDED: { label: "Succeeded", tone: "good" },
  CANCELLED: { label: "Cancelled", tone: "idle", retry: true },
  SUPERSEDED: { label: "Superseded", tone: "idle", retry: true },
};

export const badge = (label, tone) => h("span", { class: `badge ${tone}` }, label);
export const statusBadge = (status) => badge(STATUSES[status].label, STATUSES[status].tone);
