// A panel's state is a few slots, and its `render` draws all of them. Nothing else writes to the page.
// A slot is {phase: "empty"}, {phase: "busy"}, {phase: "ready", value} or {phase: "failed", error}.

// An error that is worded for the visitor. `remedy` names the button that goes with it: "retry", "reload" or "login".
class Refusal extends Error {
  constructor(message, remedy = null) {
    super(message);
    this.remedy = remedy;
  }
}

function ppmlState(names, render) {
  const slots = Object.fromEntries(names.map((name) => [name, { phase: "empty" }]));

  function put(name, slot) {
    slots[name].work?.abort();
    slots[name] = slot;
    render(slots);
  }

  // Only the newest work may fill a slot: older work is aborted, and its result dropped. True if this one filled it.
  async function fill(name, task) {
    const work = new AbortController();
    put(name, { phase: "busy", work });
    try {
      const value = await task(work.signal);
      if (work.signal.aborted) return false;
      put(name, { phase: "ready", value });
      return true;
    } catch (error) {
      if (work.signal.aborted) return false;
      const worded = error instanceof Refusal ? error : new Refusal(`The page failed: ${error.message}`, "reload");
      put(name, { phase: "failed", error: worded });
      return false;
    }
  }

  return { slots, fill, clear: (name) => put(name, { phase: "empty" }) };
}
