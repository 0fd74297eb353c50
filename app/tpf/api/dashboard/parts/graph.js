// Draws a pipeline's source, steps and targets, with what stands at each.

import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { inboxLink, listLink, pipelineLink } from "../links.js";

const KINDS = { source: "Source", step: "Step", await: "Await", target: "Target" };

export function graph(pipeline, { columns, recent }) {
  return h("figure", null,
    h("ol", { class: "graph", tabindex: 0, "aria-label": `The steps of ${pipeline}` },
      columns.map((nodes) => h("li", null, nodes.map((each) => h("div", { class: "lane" }, node(pipeline, each)))))),
    h("figcaption", null, `Items in and out are those of the last ${recent} executions.`));
}

function node(pipeline, n) {
  const chip = (count, words, tone, href) =>
    count > 0 && h(href ? "a" : "span", { class: `badge ${tone}`, href }, `${number(count)} ${words}`);
  const asksAPerson = n.via === "interaction-api";
  const isStep = n.kind === "step" || n.kind === "await";
  return h("div", { class: `node ${n.kind}` },
    h("span", { class: "kind" }, [KINDS[n.kind], n.via].filter(Boolean).join(" · ")),
    h("strong", null, n.name),
    h("span", { class: "muted" }, [n.takes, n.gives].filter(Boolean).join(" → ")),
    isStep && h("span", null, `${number(n.received)} in, ${number(n.emitted)} out`),
    n.kind === "source" && n.emitted > 0 && h("span", null, `${counted(n.emitted, "item")} out`),
    h("span", { class: "chips" },
      chip(n.unsent, "to send", "idle"),
      chip(n.inFlight, asksAPerson ? "to answer" : "awaited", "wait", asksAPerson && inboxLink(pipeline, n.name)),
      chip(n.rejected, "rejected", "warn"),
      chip(n.failed, "failed", "bad", listLink({ pipeline, status: "FAILED" }))),
    n.links.map((link) => h("a", { href: pipelineLink(link.pipeline), title: link.policy }, `↳ ${link.pipeline}`)));
}
