// Each pipeline: its state, counts, graph and plots.

import { get, pipelinePath, post } from "../api.js";
import { h, show } from "../dom.js";
import { counted, number, relative } from "../format.js";
import { listLink, pipelineLink } from "../links.js";
import { live } from "../live.js";
import { actionButton } from "../parts/actions.js";
import { empty } from "../parts/blocks.js";
import { graph } from "../parts/graph.js";
import { plots } from "../parts/plots.js";
import { badge, STATUSES } from "../parts/status.js";

const SPANS = { "10m": "10 min", "1h": "Hour", "24h": "Day", "7d": "Week" };

export function pipelinesPage({ root, params, signal }) {
  const only = params.get("pipeline");
  const span = Object.hasOwn(SPANS, params.get("span")) ? params.get("span") : "1h";
  const cards = new Map();
  const missing = h("div", { class: "slot" });
  root.append(
    h("div", { class: "row" },
      h("h1", { class: "grow" }, "Pipelines"),
      only && h("a", { href: pipelineLink(null, span) }, "Show all"),
      h("nav", { class: "tabs", "aria-label": "Time in the plots" }, Object.entries(SPANS).map(([each, label]) =>
        h("a", { id: `span-${each}`, href: pipelineLink(only, each), "aria-current": each === span && "true" }, label)))),
    missing);

  async function load() {
    const pipelines = (await get("api/pipelines")).data.filter(({ name }) => !only || name === only);
    return Promise.all(pipelines.map(async (each) => [each, await get(`${pipelinePath(each.name)}/graph`)]));
  }

  function addCard(name) {
    const [top, below] = [h("div", { class: "slot" }), h("div", { class: "halves" })];
    root.append(h("section", { class: "card stack", "aria-label": name }, top, below));
    live(signal, () => get(`${pipelinePath(name)}/series`, { span }), (series) => show(below, plots(series)), 10);
    cards.set(name, top);
    return top;
  }

  live(signal, load, (found) => {
    for (const [pipeline, state] of found) show(cards.get(pipeline.name) ?? addCard(pipeline.name), summary(pipeline, state));
    show(missing, !found.length && empty(`This server has not loaded ${only}`,
      h("a", { href: listLink({ pipeline: only }) }, "See its executions")));
  });
}

function summary(pipeline, state) {
  const { name, paused, source, polledAt, arrivedAt, pollError } = pipeline;
  const button = (label, verb, told) =>
    actionButton(label, () => post(`${pipelinePath(name)}/${verb}`).then(() => told));
  const notice = (tone, text) => h("p", { class: `notice text ${tone}` }, text);
  const tile = ([status, count]) =>
    h("a", { class: `tile ${count ? STATUSES[status].tone : "idle"}`, href: listLink({ pipeline: name, status }) },
      h("strong", null, number(count), count >= state.mostCounted && "+"), " ", STATUSES[status].label);
  return [
    h("div", { class: "row", "data-key": "head" },
      h("h2", null, h("a", { href: listLink({ pipeline: name }) }, name)),
      paused ? badge("Paused", "warn") : state.workers ? badge("Active", "good") : badge("No worker", "bad"),
      h("span", { class: "muted grow" },
        counted(state.workers, "worker"),
        source && (polledAt ? [" · polled ", relative(polledAt)] : " · never polled"),
        arrivedAt && [" · last arrival ", relative(arrivedAt)]),
      source && !paused && button("Poll now", "poll", `Asked for a poll of ${name}.`),
      paused ? button("Resume", "resume", `Resumed ${name}.`)
        : button("Pause", "pause", `Paused ${name}. Running executions go on.`)),
    pollError && notice("bad", `The last poll failed. ${pollError}`),
    !state.workers && state.counts.QUEUED > 0 &&
      notice("warn", "No live worker has this pipeline, so its queue stands still. Start one with tpf serve."),
    state.choresFailing > 0 &&
      notice("warn", `Follow-up work keeps failing (${counted(state.choresFailing, "task")}). The workers' log says why.`),
    h("div", { class: "tiles" }, Object.entries(state.counts).map(tile)),
    graph(name, state),
  ];
}
