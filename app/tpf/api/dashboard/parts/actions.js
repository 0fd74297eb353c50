// Buttons that change something: they ask where that is wise, and say what came of it.

import { h } from "../dom.js";
import { refreshAll } from "../live.js";

let fading;

export function toast(text, tone = "") {
  const element = document.getElementById("toast");
  element.className = tone;
  element.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (element.textContent = ""), tone ? 12000 : 5000);
}

/** `act` returns what to tell the user. With `ask`, a title and a text, they confirm first. */
export function actionButton(label, act, { ask, style } = {}) {
  async function onclick({ currentTarget: button }) {
    if (button.isActing) return;
    button.isActing = true;
    try {
      if (!ask || (await confirmed(...ask, label))) toast(await act());
    } catch (error) {
      toast(error.message, "bad");
    }
    await refreshAll();
    button.isActing = false;
  }
  return h("button", { type: "button", class: style, "data-key": label, onclick }, label);
}

function confirmed(title, text, label) {
  const answer = (value, words, style) =>
    h("button", { class: style, onclick: () => dialog.close(value) }, words);
  const dialog = h("dialog", { "aria-labelledby": "asking" },
    h("div", { class: "stack" },
      h("h2", { id: "asking" }, title),
      h("p", null, text),
      h("div", { class: "row end" }, answer("", "Go back"), answer("yes", label, "primary"))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
