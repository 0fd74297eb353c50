// Calls the API with the token, which stays in this tab's storage and travels only in a header.

const KEY = "tpf.token";

export const signedIn = () => sessionStorage.getItem(KEY) !== null;

export async function signIn(token) {
  await call("GET", "api/pipelines", undefined, token);
  sessionStorage.setItem(KEY, token);
}

export function signOut() {
  sessionStorage.removeItem(KEY);
  location.reload();
}

/** A query string from the values that are not empty. An array repeats its name. */
export function query(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((v) => [name, v]));
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return text && `?${text}`;
}

export const get = (path, values = {}) => call("GET", path + query(values));

/** `json` is text, so that no number in it has been through a float. */
export const post = (path, json) => call("POST", path, json);

export const pipelinePath = (name) => `api/pipelines/${encodeURIComponent(name)}`;
export const executionPath = (id) => `api/executions/${encodeURIComponent(id)}`;

async function call(method, path, body, trial) {
  const headers = { Authorization: `Bearer ${trial ?? sessionStorage.getItem(KEY)}` };
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method, headers, body, cache: "no-store" }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const text = await response.text();
  if (response.ok) return JSON.parse(text, exactly);
  if (response.status === 401 && trial === undefined) signOut();
  const isProblem = response.headers.get("Content-Type")?.includes("problem+json");
  const detail = isProblem ? JSON.parse(text).detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(detail), { status: response.status });
}

/** An integer too long for a float keeps its digits, as a BigInt. */
function exactly(_, value, context) {
  const isLong = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isLong && /^-?\d+$/.test(context?.source) ? BigInt(context.source) : value;
}
