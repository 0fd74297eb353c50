// The blocks that pages are made of: cards, tables, empty states and users' own values.

import { h } from "../dom.js";

export const card = (title, ...content) =>
  h("section", { class: "card stack", "data-key": title, "aria-label": title }, h("h2", null, title), content);

export const empty = (title, ...advice) =>
  h("div", { class: "empty" }, h("h2", null, title), h("p", null, advice));

/** `columns` maps each heading to its class. A column with nothing in it is left out. */
export function table(columns, rows) {
  const isUsed = (_, index) => rows.some((cells) => cells[index]);
  const headings = Object.entries(columns).filter(isUsed);
  const cell = (content, index) =>
    h("td", { class: headings[index][1], "data-label": headings[index][0] }, content);
  return h("table", { class: "rows" },
    h("thead", null, h("tr", null, headings.map(([name, style]) => h("th", { scope: "col", class: style }, name)))),
    h("tbody", null, rows.map((cells) => h("tr", null, cells.filter(isUsed).map(cell)))));
}

export const pairs = (entries, style = "pairs") =>
  h("dl", { class: style }, entries.map(([name, content]) => h("div", null, h("dt", null, name), h("dd", null, content))));

/** Any JSON value, as nested lists of text. */
export function value(data) {
  if (data === null) return h("span", { class: "muted" }, "null");
  if (typeof data !== "object") return h("bdi", { class: "text" }, String(data));
  if (!Object.keys(data).length) return h("span", { class: "muted" }, "empty");
  if (Array.isArray(data)) return h("ol", { class: "values" }, data.map((each) => h("li", null, value(each))));
  return pairs(Object.entries(data).map(([name, each]) => [name, value(each)]));
}

/** A file's name. A character that is invisible or turns the text around is shown by its code. */
export function fileName(key) {
  const code = (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`;
  return h("bdi", { class: "key" }, key.replace(/[\p{Cc}\u200b\u202a-\u202e\u2066-\u2069\ufeff]/gu, code));
}
