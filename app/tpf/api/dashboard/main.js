// Shows the page that the address names, under the bar.

import { signedIn } from "./api.js";
import { h } from "./dom.js";
import { executionPage } from "./pages/execution.js";
import { executionsPage } from "./pages/executions.js";
import { inboxPage } from "./pages/inbox.js";
import { pipelinesPage } from "./pages/pipelines.js";
import { signInPage } from "./pages/sign_in.js";
import { startBar } from "./parts/bar.js";

const PAGES = new Map([["pipelines", pipelinesPage], ["executions", executionsPage], ["inbox", inboxPage]]);
const main = document.getElementById("page");
let leaving = new AbortController();

function route(markSection) {
  leaving.abort();
  leaving = new AbortController();
  const [, name, id, search] = location.hash.match(/^#\/(\w+)(?:\/([\w-]+))?(?:\?(.*))?$/) ?? [];
  const section = PAGES.has(name) ? name : "pipelines";
  const page = section === "executions" && id ? executionPage : PAGES.get(section);
  const root = h("div", { class: "stack" });
  const focused = document.activeElement.id;
  document.title = `${section[0].toUpperCase()}${section.slice(1)} · tpf`;
  markSection(section);
  main.replaceChildren(root);
  page({ root, id, params: new URLSearchParams(search), signal: leaving.signal });
  // A control that changed the address keeps the focus.
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

if (!signedIn()) await signInPage(main);
const markSection = startBar(document.getElementById("bar"));
addEventListener("hashchange", () => route(markSection));
route(markSection);
