// Asks for the API token.

import { signIn } from "../api.js";
import { h } from "../dom.js";

const WRONG = "That is not this server's token.";

/** Resolves once the server has accepted a token. */
export function signInPage(main) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const refusal = h("p", { class: "notice bad", role: "alert", hidden: true });
  return new Promise((resolve) => {
    async function onsubmit(event) {
      event.preventDefault();
      try {
        // A header cannot carry other characters.
        if (/[^ -~]/.test(token.value.trim())) throw new Error(WRONG);
        resolve(await signIn(token.value.trim()));
      } catch (error) {
        refusal.hidden = false;
        refusal.textContent = error.status === 401 ? WRONG : error.message;
        token.select();
      }
    }
    main.replaceChildren(h("form", { class: "card stack sign-in", onsubmit },
      h("h1", { class: "brand" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Sign in to tpf"),
      h("label", { class: "field" }, "API token", token),
      h("p", { class: "muted" }, h("code", null, "tpf token"), " prints it. It is kept until you close this tab."),
      refusal,
      h("button", { class: "primary" }, "Sign in")));
    token.focus();
  });
}
