// An execution's rejects and results, a page at a time.

import { executionPath, get } from "../api.js";
import { h, show } from "../dom.js";
import { number } from "../format.js";
import { toast } from "./actions.js";
import { card, table, value } from "./blocks.js";

const PAGE = 25;

export const rejects = (id) =>
  paged("Rejects", `${executionPath(id)}/rejects`, (data) =>
    table({ Record: "narrow", Step: "", Reason: "", Item: "" }, data.map((reject) => [
      reject.record ? number(reject.record) : "", reject.step ?? "Reading",
      h("bdi", { class: "text" }, reject.reason), value(reject.item),
    ])));

export const results = (id) => paged("Results", `${executionPath(id)}/result`, value);

function paged(title, path, render) {
  const slot = h("div", { class: "slot" });
  const data = [];
  async function more(cursor) {
    const page = await get(path, { limit: PAGE, cursor });
    data.push(...page.data);
    const onclick = ({ currentTarget }) => {
      currentTarget.onclick = null;
      more(page.next).catch(complain);
    };
    show(slot, data.length > 0 && card(title, render(data),
      page.next && h("p", null, h("button", { onclick }, "Show more"))));
  }
  const complain = (error) => toast(error.message, "bad");
  more().catch(complain);
  return slot;
}
