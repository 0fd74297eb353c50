// The bar above every page: navigation, the search box and signing out.

import { get, signOut } from "../api.js";
import { h } from "../dom.js";
import { listLink } from "../links.js";
import { live } from "../live.js";

/** Returns a function that marks the section that is open. */
export function startBar(bar) {
  const waiting = h("span", { class: "count", hidden: true });
  const links = {
    pipelines: h("a", { href: "#/pipelines" }, "Pipelines"),
    executions: h("a", { href: "#/executions" }, "Executions"),
    inbox: h("a", { href: "#/inbox" }, "Inbox ", waiting),
  };
  const box = h("input", {
    id: "search", type: "search", placeholder: "Find a file…", "aria-label": "Find a file",
    "aria-keyshortcuts": "/", autocomplete: "off", autocapitalize: "off", spellcheck: "false", maxlength: 1024,
  });

  function search(event) {
    event.preventDefault();
    const filter = new URLSearchParams(location.hash.match(/^#\/executions\?(.*)/)?.[1]);
    // A new search is over every status, so that a filter cannot hide the file.
    location.hash = listLink({ pipeline: filter.get("pipeline"), q: box.value.trim() });
  }

  bar.replaceChildren(
    h("a", { class: "brand", href: "#/pipelines" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "tpf"),
    h("nav", { "aria-label": "Pages" }, Object.values(links)),
    h("form", { role: "search", onsubmit: search }, box),
    h("button", { class: "quiet", onclick: signOut }, "Sign out"),
  );
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), textarea, select")) return;
    event.preventDefault();
    box.select();
  });
  live(new AbortController().signal, () => get("api/inbox"), ({ data }) => {
    const count = data.reduce((sum, question) => sum + question.waiting, 0);
    waiting.hidden = !count;
    waiting.textContent = count > 99 ? "99+" : count;
  }, 5);

  return (section) => {
    for (const [name, link] of Object.entries(links)) link.ariaCurrent = name === section ? "page" : null;
    box.value = new URLSearchParams(location.hash.split("?")[1]).get("q") ?? "";
  };
}
