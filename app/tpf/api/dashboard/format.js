// Writes numbers, sizes and times for people.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const number = (value) => NUMBER.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const moment = (time) => MOMENT.format(new Date(time));
export const between = (start, end) => (new Date(end) - new Date(start)) / 1000;

export function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  const [size, unit] = UNITS.find(([size]) => seconds >= size);
  const amount = seconds / size;
  return `${number(amount < 10 ? Number(amount.toFixed(1)) : Math.round(amount))} ${unit}`;
}

export function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(size || 1) / 3), 4);
  return `${number(Number((size / 1000 ** power).toFixed(1)))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** "5 min ago" or "in 2 h", with the exact time as its title. */
export function relative(time) {
  const seconds = between(time, Date.now());
  const [size, unit] = UNITS.find(([size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);
  const span = `${number(Math.round(Math.abs(seconds) / size))} ${unit}`;
  const text = Math.abs(seconds) < 2 ? "just now" : seconds > 0 ? `${span} ago` : `in ${span}`;
  return h("time", { datetime: new Date(time).toISOString(), title: moment(time) }, text);
}
