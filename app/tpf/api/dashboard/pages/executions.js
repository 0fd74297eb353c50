// Executions, newest first, with search, filters and bulk operations.

import { get } from "../api.js";
import { h, show } from "../dom.js";
import { between, duration, relative } from "../format.js";
import { executionLink, listLink } from "../links.js";
import { live } from "../live.js";
import { empty, fileName } from "../parts/blocks.js";
import { filterButtons, selectionButtons } from "../parts/bulk.js";
import { explanation } from "../parts/explanation.js";
import { statusBadge, STATUSES } from "../parts/status.js";

const PAGE = 50;
const ID = /^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}$/i;

export function executionsPage({ root, params, signal }) {
  const [pipeline, status, q, cursor] = ["pipeline", "status", "q", "cursor"].map((name) => params.get(name) || null);
  const filter = { pipeline, status, key: q && (/[*?]/.test(q) ? q : `*${q}*`) };
  const link = (changes) => listLink({ pipeline, status, q, ...changes });
  const ticked = new Set();
  const [explained, results] = [h("div", { class: "slot", "aria-live": "polite" }), h("div", { class: "slot" })];
  const picker = h("select", {
    id: "pipeline", "aria-label": "Pipeline", onchange: () => (location.hash = link({ pipeline: picker.value })),
  });
  const tab = (each, label) =>
    h("a", { id: `status-${each}`, href: link({ status: each }), "aria-current": each === status && "true" }, label);
  root.append(
    h("div", { class: "row" }, h("h1", { class: "grow" }, "Executions"), picker),
    h("nav", { class: "tabs", "aria-label": "Status" },
      tab(null, "All"), Object.entries(STATUSES).map(([each, { label }]) => tab(each, label))),
    explained, results);

  let names = [];
  live(signal, () => get("api/pipelines"), ({ data }) => {
    names = data.map(({ name }) => name);
    show(picker, h("option", { value: "" }, "All pipelines"), [...new Set([...names, pipeline ?? []].flat())].map((name) =>
      h("option", { value: name, selected: name === pipeline }, name)));
  }, 60);
  const load = () => get("api/executions", { ...filter, cursor, limit: PAGE });
  // A search costs the database more than a list does.
  live(signal, load, render, q ? 5 : 2);

  async function explain() {
    show(explained, h("p", { class: "muted" }, "Looking in the sources…"));
    show(explained, await explanation(q, pipeline ? [pipeline] : names));
  }

  function render(page) {
    const rows = page.data;
    const chosen = rows.filter(({ id }) => ticked.has(id));
    const tick = (ids, label) => h("input", {
      type: "checkbox", "aria-label": label, checked: ids.every((id) => ticked.has(id)),
      onchange: ({ target }) => {
        for (const id of ids) target.checked ? ticked.add(id) : ticked.delete(id);
        render(page);
      },
    });
    show(results,
      h("div", { class: "row toolbar", "data-key": "tools" },
        h("span", { class: "grow muted" },
          q ? ["Keys like ", fileName(filter.key), " · ", h("a", { href: link({ q: null }) }, "Clear")] : "Newest first"),
        ID.test(q) && h("a", { href: executionLink(q) }, "Open the execution with this id"),
        q && !q.includes("*") && h("button", { class: rows.length ? null : "primary", onclick: explain }, "What happened to this file?"),
        chosen.length ? selectionButtons(chosen, () => ticked.clear()) : rows.length > 0 && filterButtons(filter)),
      rows.length ? list(rows, tick) : nothing(filter),
      h("div", { class: "row end", "data-key": "pages" },
        cursor && h("a", { href: link() }, "← Newest"), page.next && h("a", { href: link({ cursor: page.next }) }, "Older →")));
  }
}

function list(rows, tick) {
  const heading = (name) => h("th", { scope: "col" }, name);
  return h("table", { class: "card executions" },
    h("thead", null, h("tr", null,
      h("th", null, tick(rows.map(({ id }) => id), "Select all")),
      ["Status", "File", "Pipeline", "Arrived", "Took"].map(heading))),
    h("tbody", null, rows.map((e) => h("tr", { "data-key": e.id },
      h("td", null, tick([e.id], `Select ${e.sourceKey}`)),
      h("td", null, statusBadge(e.status)),
      h("td", { class: "file" },
        h("a", { href: executionLink(e.id) }, fileName(e.sourceKey)),
        e.errorMessage && h("bdi", { class: "reason" }, e.errorMessage)),
      h("td", null, e.pipeline),
      h("td", null, relative(e.createdAt)),
      h("td", null, e.finishedAt && e.startedAt && duration(between(e.startedAt, e.finishedAt)))))));
}

function nothing({ status, key }) {
  if (key) return empty("No execution matches", "Case matters, and * stands for any text. A file that was never admitted has no execution: give its whole key, and ask what happened to it.");
  if (status) return empty(`No ${STATUSES[status].label.toLowerCase()} executions`, "This page updates by itself.");
  return empty("No executions yet", "Put a file in a pipeline's source, and it appears here.");
}
