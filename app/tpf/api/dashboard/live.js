// Keeps parts of a page up to date while it can be seen, and says so when it cannot.

const loops = new Set();

/** Shows what `load` gives, now and every few seconds until `signal` ends. Returns "do it now". */
export function live(signal, load, render, seconds = 2) {
  let timer;
  let turn = 0;
  const loop = { error: null, run };

  async function run() {
    if (signal.aborted) return;
    const mine = ++turn;
    const isCurrent = () => mine === turn && !signal.aborted;
    const started = performance.now();
    clearTimeout(timer);
    try {
      const data = await load();
      if (!isCurrent()) return;
      render(data);
      loop.error = null;
    } catch (error) {
      if (!isCurrent()) return;
      loop.error = error;
    }
    report();
    // A slow answer earns the server a longer rest.
    const rest = Math.max(seconds * 1000, Math.min((performance.now() - started) * 10, 30000));
    timer = setTimeout(() => document.hidden || run(), rest);
  }

  loops.add(loop);
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    loops.delete(loop);
    report();
  });
  run();
  return run;
}

export const refreshAll = () => Promise.all([...loops].map((loop) => loop.run()));

function report() {
  const error = [...loops].find((loop) => loop.error)?.error;
  const banner = document.getElementById("trouble");
  const text = error ? `${error.message} What you see may be out of date. Trying again.` : "";
  banner.hidden = !error;
  if (banner.textContent !== text) banner.textContent = text;
}

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
