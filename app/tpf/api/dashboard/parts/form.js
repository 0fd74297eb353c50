// Builds the fields of a reply from its JSON Schema. A field is `{element, read}`.

import { h } from "../dom.js";
import { choice, jsonOf, numeric, rawJson, text } from "./inputs.js";

let groups = 0;

/** A field starts with the request's value of the same name, if the reply must have that field. */
export function replyForm(schema, request) {
  const resolve = ({ $ref, ...rest }) =>
    $ref ? { ...resolve(schema.$defs[decodeURIComponent($ref.split("/").pop())]), ...rest } : rest;
  const isRecord = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

  function field(given, { label, required, seen }) {
    const s = resolve(given);
    const initial = (required && s.type !== "boolean" && !s.enum ? seen : null) ?? s.default ?? undefined;
    const scalar = typeof initial === "object" ? undefined : initial;
    const about = { label: label ?? "Answer", description: s.description, required, initial: scalar };
    const options = (s.oneOf ?? s.anyOf)?.map(resolve);
    if (options?.some((option) => option.type === "null")) return nullable(s, options, { label, required, seen });
    if (options?.map((option) => option.type).join() === "number,string") return numeric("decimal", about);
    if (options) return union(options, { label, required, seen });
    if ("const" in s) return { element: null, read: () => jsonOf(s.const) };
    if (s.enum) return choice(s.enum, about);
    if (s.type === "boolean") return choice([true, false], about);
    if (s.type === "integer" || s.type === "number") return numeric(s.type, about);
    if (s.type === "string") return text(s, about);
    if (s.properties) return required ? record(s, label, seen) : onRequest(label, () => record(s, null, seen));
    if (s.items && !s.prefixItems) return list(s, { label, required, seen });
    return rawJson({ ...about, initial });
  }

  function nullable({ anyOf, oneOf, ...s }, options, about) {
    const others = options.filter((option) => option.type !== "null");
    const rest = others.length > 1 ? { anyOf: others } : others[0] ?? { const: null };
    const inner = field({ ...rest, ...s }, { ...about, required: false });
    return { element: inner.element, read: () => inner.read() ?? (about.required || s.default != null ? "null" : undefined) };
  }

  function record(s, label, seen) {
    const fields = Object.entries(s.properties).map(([name, each]) => {
      const known = isRecord(seen) && Object.hasOwn(seen, name) ? seen[name] : undefined;
      const required = s.required?.includes(name) ?? false;
      // A tag, or a field that holds the request itself, stands for the same value as its parent.
      const whole = isRecord(seen) && Object.keys(seen).every((key) => key in (resolve(each).properties ?? {}));
      const isTag = tagOf(s) === name;
      const label = isTag ? null : each.title ?? name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
      return [name, field(each, { label, required, seen: known ?? (whole || isTag ? seen : undefined) })];
    });
    const read = () => {
      const filled = fields.map(([name, each]) => [name, each.read()]).filter(([, json]) => json !== undefined);
      return `{${filled.map(([name, json]) => `${JSON.stringify(name)}:${json}`)}}`;
    };
    return { element: group(label, fields.map(([, each]) => each.element)), read };
  }

  function union(options, { label, required, seen }) {
    const name = `variant-${++groups}`;
    const slot = h("div", { class: "slot" });
    let chosen;
    const radio = (words, option) => {
      let built;
      const onchange = () => {
        chosen = built ??= option && field(option, { label: option.properties ? null : "Value", required: true, seen });
        slot.replaceChildren(chosen?.element ?? "");
      };
      return h("label", { class: "option" }, h("input", { type: "radio", name, required, checked: !option, onchange }), words);
    };
    const radios = options.map((option) => radio(tagOf(option) ?? option.title ?? option.type ?? "Other", option));
    const row = h("div", { class: "row", role: "radiogroup", "aria-label": label ?? "Answer" }, !required && radio("None"), radios);
    return { element: group(label, row, slot), read: () => chosen?.read() };
  }

  function list(s, { label, required, seen }) {
    const entries = new Set();
    const slot = h("div", { class: "slot" });
    function add(seen) {
      const entry = field(s.items, { label: resolve(s.items).properties ? null : "Item", required: true, seen });
      const remove = () => entries.delete(entry) && element.remove();
      const element = h("div", { class: "entry" }, entry.element, h("button", { type: "button", onclick: remove }, "Remove"));
      entries.add(entry);
      slot.append(element);
    }
    const initial = required && Array.isArray(seen) ? seen : s.default ?? [];
    initial.forEach((each) => add(each));
    const more = h("p", null, h("button", { type: "button", onclick: () => add() }, "Add an item"));
    const read = () => (entries.size || required || initial.length ? `[${[...entries].map((entry) => entry.read())}]` : undefined);
    return { element: group(label, slot, more), read };
  }

  return field(schema, { required: true, seen: request });
}

/** An optional record is built when it is asked for, which also ends a type that holds itself. */
function onRequest(label, build) {
  const slot = h("div", { class: "slot" });
  let built;
  const onchange = () => slot.replaceChildren(box.checked ? (built ??= build()).element : "");
  const box = h("input", { type: "checkbox", onchange });
  const element = group(null, h("label", { class: "row" }, box, `Give ${label ?? "an answer"}`), slot);
  return { element, read: () => (box.checked ? built.read() : undefined) };
}

const group = (label, ...content) =>
  label ? h("fieldset", { class: "stack" }, h("legend", null, label), content) : h("div", { class: "stack" }, content);

/** A variant of a union is an object with no title, whose one property is the tag. */
function tagOf(schema) {
  const names = Object.keys(schema.properties ?? {});
  return names.length === 1 && !schema.title && schema.additionalProperties === false ? names[0] : undefined;
}
