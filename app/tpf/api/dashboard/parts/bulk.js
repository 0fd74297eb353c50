// Retries and cancels many executions: those that are ticked, or all that the filter matches.

import { executionPath, post } from "../api.js";
import { counted, number } from "../format.js";
import { actionButton } from "./actions.js";
import { STATUSES } from "./status.js";

const VERBS = {
  retry: { verb: "Retry", done: "Queued again", effect: "Each runs again. Replies that were recorded are kept." },
  cancel: { verb: "Cancel", done: "Cancelled", effect: "Live ones end, and failed ones are dismissed. You can retry them later." },
};

export function selectionButtons(chosen, clear) {
  return Object.entries(VERBS).map(([action, { verb, done, effect }]) => {
    const able = chosen.filter((execution) => STATUSES[execution.status][action]).reverse();
    async function act() {
      const refusals = [];
      for (const { id } of able) await post(`${executionPath(id)}/${action}`).catch((error) => refusals.push(error));
      clear();
      const told = `${done}: ${counted(able.length - refusals.length, "execution")}.`;
      if (refusals.length) throw new Error(`${told} Unchanged: ${refusals.length}. ${refusals[0].message}`);
      return told;
    }
    const ask = action === "cancel" && [`Cancel ${counted(able.length, "execution")}?`, effect];
    return able.length > 0 && actionButton(`${verb} ${number(able.length)} selected`, act, { ask });
  });
}

/** Only for one status, so that the list shows just what would change. */
export function filterButtons({ pipeline, status, key }) {
  return Object.entries(VERBS).map(([action, { verb, done, effect }]) => {
    if (!STATUSES[status]?.[action]) return null;
    async function act() {
      const { count } = await post(`api/executions/${action}`, JSON.stringify({ pipeline, status, key }));
      return `${done}: ${counted(count, "execution")}.`;
    }
    const scope = `In ${pipeline ?? "every pipeline"}${key ? `, with a key like ${key}` : ""}, on every page.`;
    const title = `${verb} every ${STATUSES[status].label.toLowerCase()} execution?`;
    return actionButton(`${verb} all`, act, { ask: [title, `${scope} ${effect}`] });
  });
}
