// Says what became of a key in each pipeline, whether or not it was admitted.

import { get, pipelinePath } from "../api.js";
import { h } from "../dom.js";
import { executionLink } from "../links.js";
import { fileName } from "./blocks.js";

export async function explanation(key, pipelines) {
  const one = async (name) => {
    const found = await get(`${pipelinePath(name)}/explain`, { key }).catch((error) => ({ lines: [error.message] }));
    return h("div", null,
      h("h3", null, name),
      found.lines.map((line) => h("p", { class: "text" }, line)),
      found.executionId && h("a", { href: executionLink(found.executionId) }, "Open its execution"));
  };
  return h("section", { class: "card stack", "aria-label": "Explanation" },
    h("h2", null, "What happened to ", fileName(key)), await Promise.all(pipelines.map(one)));
}
