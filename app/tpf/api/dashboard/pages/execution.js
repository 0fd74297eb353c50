// One execution: its error, timeline, steps, outputs, rejects and lineage.

import { executionPath, get, post } from "../api.js";
import { h, show } from "../dom.js";
import { bytes, counted, duration, moment, number, relative } from "../format.js";
import { executionLink, inboxLink, listLink } from "../links.js";
import { live } from "../live.js";
import { actionButton } from "../parts/actions.js";
import { card, empty, fileName, pairs, table } from "../parts/blocks.js";
import { rejects, results } from "../parts/items.js";
import { lineage } from "../parts/lineage.js";
import { badge, statusBadge, STATUSES } from "../parts/status.js";
import { timeline } from "../parts/timeline.js";

const SHOWN = 100;

export function executionPage({ root, id, signal }) {
  const [top, items] = [h("div", { class: "slot" }), h("div", { class: "slot" })];
  root.append(top, items);
  const load = () =>
    Promise.all([get(executionPath(id)), get(`${executionPath(id)}/timeline`)]).catch((error) => {
      if (error.status !== 404 && error.status !== 422) throw error;
      return [];
    });
  let version;
  live(signal, load, ([e, times]) => {
    if (!e) return show(top, empty("There is no such execution", "It may have been pruned. Search for its file to see how it ended."));
    show(top, head(e), trouble(e), card("Timeline", timeline(times)), steps(e), files(e), relatives(times));
    const [before, succeeded] = [version, e.status === "SUCCEEDED"];
    version = `${e.finishedAt} ${e.rejectedItems}`;
    if (version !== before)
      items.replaceChildren(e.rejectedItems ? rejects(id) : "", ...(succeeded ? [results(id), lineage(id)] : []));
  });
}

function head(e) {
  const act = (verb, told) => () => post(`${executionPath(e.id)}/${verb}`).then(() => told);
  const { retry, cancel } = STATUSES[e.status];
  const ask = ["Cancel this execution?", "It publishes nothing, and requests that were sent stay sent. You can retry it later."];
  return h("header", { class: "stack" },
    h("div", { class: "row" },
      h("h1", null, fileName(e.sourceKey)),
      h("span", { class: "grow", role: "status" }, statusBadge(e.status)),
      h("div", { class: "row" },
        retry && actionButton("Retry", act("retry", "Queued again."), { style: "primary" }),
        cancel && (e.status === "FAILED" ? actionButton("Dismiss", act("cancel", "Dismissed."))
          : actionButton("Cancel execution", act("cancel", "Cancelled."), { ask })))),
    pairs([
      ["Pipeline", h("a", { href: listLink({ pipeline: e.pipeline }) }, e.pipeline)],
      ["Arrived", moment(e.createdAt)],
      e.finishedAt && ["Ended", moment(e.finishedAt)],
      ["Attempt", number(e.attempt)],
      ["Id", h("code", null, e.id)],
    ].filter(Boolean), "facts"));
}

function trouble(e) {
  const waits = e.status === "WAITING_EXTERNAL" ? e.units.filter((unit) => unit.waiting) : [];
  return [
    e.errorMessage && h("div", { class: `notice ${e.status === "FAILED" ? "bad" : "warn"}`, "data-key": "error" },
      h("strong", null, e.errorStep ? `Stopped at ${e.errorStep} ` : "Stopped "), h("code", null, e.errorCode),
      h("p", { class: "text" }, e.errorMessage),
      e.status === "WAIT_RETRY" && e.dueAt && h("p", null, "The next try is due ", relative(e.dueAt), ".")),
    waits.map((unit) => h("p", { class: "notice wait" },
      `${unit.step} waits on ${counted(unit.inFlight + unit.unsent, "request")}. `,
      unit.transport === "interaction-api" && h("a", { href: inboxLink(e.pipeline, unit.step) }, "Answer in the inbox"))),
  ];
}

function steps(e) {
  const requests = (name) => {
    const unit = e.units.find(({ step }) => step === name);
    const parts = unit && {
      made: unit.requests, reused: unit.reused, unsent: unit.unsent,
      awaited: unit.inFlight, "timed out": unit.timedOut, failed: unit.failed,
    };
    return Object.entries(parts ?? {}).filter(([, n]) => n).map(([word, n]) => `${number(n)} ${word}`).join(", ");
  };
  const columns = { Step: "", In: "number", Out: "number", Rejected: "number", "Time in its code": "number", Requests: "number" };
  return e.steps.length > 0 && card("Steps", table(columns, e.steps.map((step) => [
    [step.name, " ", step.name === e.errorStep && badge("Stopped here", "bad")],
    number(step.received), number(step.emitted), number(step.rejected),
    step.seconds ? duration(step.seconds) : "", requests(step.name),
  ])));
}

function files(e) {
  const rest = (count) => count > SHOWN && h("p", { class: "muted" }, `And ${number(count - SHOWN)} more.`);
  const none = (text) => h("p", { class: "muted" }, text);
  const outputs = e.outputs.slice(0, SHOWN).map((o) => [
    [fileName(o.key), " ", o.replaced && badge("Replaced since", "idle")],
    o.target, o.items === null ? "" : number(o.items), bytes(o.sizeBytes),
  ]);
  const inputs = e.objects.slice(0, SHOWN).map((o) => [fileName(o.key), bytes(o.sizeBytes)]);
  return h("div", { class: "halves", "data-key": "files" },
    card("Input", inputs.length ? table({ Key: "", Size: "number" }, inputs) : none("A value that was submitted or handed on."), rest(e.objects.length)),
    card("Outputs", outputs.length ? table({ Key: "", Target: "", Items: "number", Size: "number" }, outputs) : none("Nothing is published."), rest(e.outputCount)));
}

function relatives({ parent, children }) {
  const row = (role) => (r) =>
    [[role, h("a", { href: executionLink(r.id) }, r.pipeline)], r.step, h("code", null, r.policy), r.status && statusBadge(r.status)];
  const rows = [...(parent ? [parent] : []).map(row("From ")), ...children.map(row("To "))];
  return rows.length > 0 && card("Linked executions", table({ Pipeline: "", Step: "", Policy: "", Status: "" }, rows),
    children.length === 50 && h("p", { class: "muted" }, "Only the first 50 are shown."));
}
