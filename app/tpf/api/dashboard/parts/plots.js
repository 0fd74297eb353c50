// Plots a pipeline's throughput as bars and its backlog as an area.

import { h, svg } from "../dom.js";
import { duration, moment, number } from "../format.js";

const HEIGHT = 100;
const CLOCK = { hour: "numeric", minute: "2-digit" };

export function plots(series) {
  const { buckets, bucketSeconds, estimated } = series;
  const figure = (count) => `${estimated && count ? "≈" : ""}${number(count)}`;
  const sum = (name) => figure(buckets.reduce((total, bucket) => total + bucket[name], 0));
  const key = (tone, text) => h("span", { class: `legend ${tone}` }, text);
  const peak = Math.max(...buckets.map((b) => b.backlog));
  return [
    plot(series, `Throughput per ${duration(bucketSeconds).replace(/^1 /, "")}`,
      [key("good", `${sum("succeeded")} succeeded`), key("bad", `${sum("failed")} failed`)],
      Math.max(...buckets.map((b) => b.succeeded + b.failed)), bars,
      (b) => `${figure(b.succeeded)} succeeded, ${figure(b.failed)} failed`),
    plot(series, "Backlog",
      [key("busy", `${figure(buckets.at(-1).backlog)} now`), h("span", null, `peak ${figure(peak)}`)],
      peak, area,
      (b) => `${figure(b.arrived)} arrived, ${figure(b.backlog)} open`),
  ];
}

function plot({ buckets, bucketSeconds }, title, legend, peak, draw, describe) {
  const top = roundUp(peak);
  const style = bucketSeconds >= 1800 ? { weekday: "short", ...CLOCK } : CLOCK;
  const clock = (index) => h("span", null, new Date(buckets[index].start).toLocaleString(undefined, style));
  return h("figure", { class: "plot" },
    h("figcaption", { class: "row" }, h("strong", { class: "grow" }, title), h("span", { class: "row" }, legend)),
    h("div", { class: "y", "aria-hidden": "true" }, [top, top / 2, 0].map((n) => h("span", null, number(n)))),
    svg("svg", { viewBox: `0 0 ${buckets.length} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      [0, HEIGHT / 2, HEIGHT].map((y) => svg("line", { x1: 0, x2: buckets.length, y1: y, y2: y })),
      draw(buckets, (count) => (count / top) * HEIGHT),
      buckets.map((b, x) =>
        svg("rect", { class: "probe", x, width: 1, height: HEIGHT }, svg("title", null, `${moment(b.start)}\n${describe(b)}`)))),
    h("div", { class: "x", "aria-hidden": "true" }, clock(0), clock(buckets.length / 2), h("span", null, "now")));
}

function bars(buckets, scale) {
  const bar = (tone, x, from, count) =>
    svg("rect", { class: tone, x: x + 0.12, width: 0.76, y: HEIGHT - scale(from + count), height: scale(count) });
  return buckets.map((b, x) => [bar("good", x, 0, b.succeeded), bar("bad", x, b.succeeded, b.failed)]);
}

function area(buckets, scale) {
  const levels = buckets.map((b) => HEIGHT - scale(b.backlog));
  const edge = `M0,${levels[0]}${levels.map((y, x) => `L${x + 1},${y}`).join("")}`;
  return [svg("path", { class: "area", d: `${edge}V${HEIGHT}H0Z` }), svg("path", { class: "edge", d: edge })];
}

/** A round number at or above `peak`, whose half is whole. */
function roundUp(peak) {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((n) => n * power).find((n) => n >= peak && n % 2 === 0);
}
