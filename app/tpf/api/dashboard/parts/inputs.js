// The controls for one plain value. Each reads as JSON text, or undefined when it is left empty.

import { h } from "../dom.js";

const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;
const INTEGER = String.raw`-?(0|[1-9]\d*)`;
const EXAMPLES = { "date-time": "2026-03-02T09:30:00Z", time: "09:30:00", duration: "PT1H" };

export const jsonOf = (value) => (typeof value === "bigint" ? String(value) : JSON.stringify(value));

function labelled(control, { label, description, required }, read) {
  control.required = required;
  const element = h("label", { class: "field" },
    h("span", null, label, !required && h("span", { class: "muted" }, " (optional)")),
    control,
    description && h("small", { class: "muted" }, description));
  return { element, read };
}

/** Never a number input: that would round, and follows the browser's locale. */
export function numeric(kind, about) {
  const pattern = { number: NUMBER, integer: INTEGER }[kind];
  const title = kind === "integer" ? "A whole number, such as 1250" : "A number, such as 1250.75";
  const input = h("input", { pattern, title, value: about.initial, autocomplete: "off" });
  // A decimal's schema is "number or string": other text goes as a string, for the server to judge.
  const write = (typed) => (new RegExp(`^${NUMBER}$`).test(typed) ? typed : JSON.stringify(typed));
  return labelled(input, about, () => (input.value ? write(input.value) : undefined));
}

export function text(schema, about) {
  const input = h("input", {
    type: schema.format === "date" ? "date" : "text", placeholder: EXAMPLES[schema.format],
    value: about.initial, autocomplete: "off",
  });
  // Emptying a field that had a default means empty, and not the default.
  return labelled(input, about, () => (input.value || about.initial ? JSON.stringify(input.value) : undefined));
}

/** Nothing is chosen at first unless the schema has a default, so no answer is given by oversight. */
export function choice(values, about) {
  const name = (each) => (each === true ? "Yes" : each === false ? "No" : String(each));
  const select = h("select", null,
    h("option", { value: "" }, "Choose…"),
    values.map((each) => h("option", { value: jsonOf(each), selected: each === about.initial }, name(each))));
  return labelled(select, about, () => select.value || undefined);
}

export function rawJson(about) {
  const area = h("textarea", { rows: 3, placeholder: "JSON", spellcheck: "false" }, jsonOf(about.initial));
  area.oninput = () => {
    try {
      if (area.value.trim()) JSON.parse(area.value);
      area.setCustomValidity("");
    } catch (error) {
      area.setCustomValidity(`This must be JSON. ${error.message}`);
    }
  };
  return labelled(area, about, () => area.value.trim() || undefined);
}
