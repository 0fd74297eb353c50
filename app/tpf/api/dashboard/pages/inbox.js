// The requests that wait for a person, each with a form for its reply.

import { get, post } from "../api.js";
import { h, show } from "../dom.js";
import { relative } from "../format.js";
import { executionLink, inboxLink } from "../links.js";
import { live, refreshAll } from "../live.js";
import { toast } from "../parts/actions.js";
import { empty, fileName, value } from "../parts/blocks.js";
import { replyForm } from "../parts/form.js";

const SHOWN = 20;

export function inboxPage({ root, params, signal }) {
  const tabs = h("nav", { class: "tabs", "aria-label": "Step" });
  const [list, end] = [h("div", { class: "slot" }), h("div", { class: "slot" })];
  const cards = new Map();
  root.append(h("div", { class: "row" }, h("h1", { class: "grow" }, "Inbox"), tabs), list, end);
  const isChosen = (q) => q.pipeline === params.get("pipeline") && q.step === params.get("step");

  async function load() {
    const questions = (await get("api/inbox")).data;
    const wanted = questions.filter((q) => q.waiting && (!params.has("step") || isChosen(q)));
    const pages = await Promise.all(wanted.map(({ pipeline, step }) =>
      get("pipeline/interactions/pending", { pipeline, stepId: step, limit: SHOWN })));
    const requests = pages.flatMap((page, index) => page.data.map((request) => [request, wanted[index]]));
    requests.sort(([a], [b]) => a.deadlineEpochMs - b.deadlineEpochMs);
    return { questions, requests, hasMore: pages.some((page) => page.next) };
  }

  live(signal, load, ({ questions, requests, hasMore }) => {
    show(tabs, questions.length > 1 && [
      h("a", { href: inboxLink(), "aria-current": !params.has("step") && "true" }, "All"),
      questions.map((q) =>
        h("a", { href: inboxLink(q.pipeline, q.step), "aria-current": isChosen(q) && "true" }, `${q.pipeline}: ${q.step}`)),
    ]);
    // A card is built once and stays in place, so that nothing moves under someone who types.
    const pending = new Set(requests.map(([request]) => request.interactionId));
    for (const [id, card] of cards) {
      if (pending.has(id) || card.isEdited) continue;
      card.element.remove();
      cards.delete(id);
    }
    for (const [request, question] of requests) {
      const id = request.interactionId;
      if (!cards.has(id)) list.append(cards.set(id, requestCard(request, question)).get(id).element);
      show(cards.get(id).deadline, "Times out ", relative(request.deadlineEpochMs));
    }
    show(end, hasMore && h("p", { class: "muted" }, "More are waiting. They appear as you answer these."),
      !cards.size && empty("Nothing to answer", questions.length ? "Requests appear here as they are sent."
        : "Requests come from await steps whose transport is interaction-api. No loaded pipeline has one."));
  });
}

function requestCard(request, question) {
  const fields = replyForm(question.replySchema, request.requestPayload);
  const refusal = h("p", { class: "notice bad text", role: "alert", hidden: true });
  const card = { isEdited: false, deadline: h("span", { class: "muted" }) };

  async function onsubmit(event) {
    event.preventDefault();
    const body = `{"interactionId":${JSON.stringify(request.interactionId)},"responsePayload":${fields.read() ?? "null"}}`;
    try {
      const { status } = await post("pipeline/interactions/complete", body);
      if (status === "LATE") toast("That answer came after its deadline.", "bad");
      else toast("Answered.");
    } catch (error) {
      refusal.hidden = false;
      refusal.textContent = error.message;
      return;
    }
    card.isEdited = false;
    card.element.nextElementSibling?.focus({ preventScroll: true });
    refreshAll();
  }

  card.element = h("article", { class: "card stack", tabindex: -1, "aria-label": `${question.step}: ${request.sourceKey}` },
    h("div", { class: "row" },
      h("h2", null, question.step),
      h("span", { class: "muted grow" },
        `${question.pipeline} · `, h("a", { href: executionLink(request.executionId) }, fileName(request.sourceKey))),
      card.deadline),
    h("div", { class: "halves" },
      h("div", { class: "request stack" }, h("h3", null, "Request"), value(request.requestPayload)),
      h("form", { class: "stack", onsubmit, oninput: () => void (card.isEdited = true) },
        fields.element, refusal, h("p", null, h("button", { class: "primary" }, "Send answer")))));
  return card;
}
