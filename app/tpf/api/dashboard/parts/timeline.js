// Draws an execution's spans on one scale of time.

import { h } from "../dom.js";
import { between, duration, moment } from "../format.js";

const KINDS = {
  queued: ["Queued", "idle"],
  working: ["Working", "busy"],
  waiting: ["Waiting for replies", "wait"],
  parked: ["Parked, using no worker", "idle"],
  writing: ["Working and writing outputs", "busy"],
  publishing: ["Publishing", "good"],
};

export function timeline({ now, spans }) {
  const origin = spans[0].start;
  const total = Math.max(0.001, ...spans.map((span) => between(origin, span.end ?? now)));
  const share = (seconds) => `${(Math.max(seconds, 0) / total) * 100}%`;

  function lane({ kind, steps, start, end }) {
    const [label, tone] = KINDS[kind];
    const seconds = between(start, end ?? now);
    return h("li", { title: `${moment(start)} to ${end ? moment(end) : "now"}` },
      h("span", { class: "name" }, h("strong", null, label), " ", h("span", { class: "muted" }, steps.join(", "))),
      h("span", { class: "track" },
        h("span", { class: `${tone}${end ? "" : " open"}`, style: { left: share(between(origin, start)), width: share(seconds) } })),
      h("span", { class: "length" }, duration(seconds), end ? "" : " so far"));
  }

  return h("ol", { class: "timeline" },
    spans.map(lane),
    h("li", { "aria-hidden": "true", "data-key": "axis" },
      h("span", { class: "x" }, ["0", duration(total / 2), duration(total)].map((text) => h("span", null, text)))));
}
