// Follows one output item back to its source.

import { executionPath, get } from "../api.js";
import { h, show } from "../dom.js";
import { counted, number } from "../format.js";
import { executionLink } from "../links.js";
import { card, fileName } from "./blocks.js";

const ORIGINS = {
  record: (hop) => `Record ${number(hop.record)} of `,
  batch: (hop) => `The batch that starts at record ${number(hop.record)} of `,
  wholeInput: () => "The whole of ",
  manyRecords: () => "Several records of ",
};

export function lineage(id) {
  const item = h("input", { type: "number", min: 1, value: 1, required: true, class: "short" });
  const found = h("div", { class: "stack", "aria-live": "polite" });
  async function trace(event) {
    event?.preventDefault();
    try {
      const { hops } = await get(`${executionPath(id)}/items/${item.valueAsNumber}/lineage`);
      show(found, hops.reverse().map(way));
    } catch (error) {
      show(found, h("p", { class: "muted" }, error.message));
    }
  }
  trace();
  return card("Lineage",
    h("form", { class: "row", onsubmit: trace }, h("label", { class: "row" }, "Output item", item), h("button", null, "Trace")),
    found,
    h("p", { class: "muted" }, "An item passes by a listed step that does not take its type."));
}

function way(hop) {
  const keys = hop.objects.length ? hop.objects.slice(0, 3).map((object) => object.key) : [hop.sourceKey];
  const others = hop.objects.length > 3 && ` and ${number(hop.objects.length - 3)} more`;
  return h("ol", { class: "trail" },
    h("li", null, hop.pruned ? "Its history was pruned" : [ORIGINS[hop.origin](hop), fileName(keys.join(", ")), others]),
    hop.steps.map(({ name, requestCount, requests }) =>
      h("li", { title: requests.map((request) => request.interactionId).join("\n") || null },
        name, requestCount > 0 && h("span", { class: "muted" }, ` (${counted(requestCount, "request")})`))),
    h("li", null, `Item ${number(hop.item)} of `, h("a", { href: executionLink(hop.executionId) }, hop.pipeline)));
}
