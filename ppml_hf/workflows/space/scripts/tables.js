// The Tables panel. The comparison on screen is always that of the ε and the way of spending that stand above it.
const [box, slider] = [find("input.epsilon"), find("input.epsilon-slider")];
const SETTLE = 400; // milliseconds without a keystroke, before a value counts as meant
const { slots, fill, clear } = ppmlState(["epsilon", "comparison"], render);

function render({ epsilon, comparison }) {
  const range = `From ${slider.min} to ${slider.max}.`;
  showStatus(find(".epsilon-status"), epsilon, { busy: range, ready: range });
  box.setAttribute("aria-invalid", epsilon.phase === "failed");
  const waiting = epsilon.phase === "busy" ? epsilon : comparison;
  showStatus(find(".comparison-status"), waiting, { busy: "Adding noise and training…" }, compare);
  // The server wrote this markup from its own public table; nothing that a visitor typed is in it.
  find(".comparison").innerHTML = comparison.value ?? "";
}

// "0" and "0." come on the way to 0.5, and an empty box on the way to anything. So they count only once left.
async function readEpsilon(signal, typing) {
  const text = box.value.trim().replace(",", ".");
  const epsilon = /^\d*\.?\d*$/.test(text) ? Number(text) : NaN;
  const valid = epsilon >= Number(slider.min) && epsilon <= Number(slider.max);
  if (valid) slider.value = epsilon;
  if (typing) await new Promise((resume) => setTimeout(resume, SETTLE));
  if (valid) return epsilon;
  if (typing && /^0?\.?$/.test(text)) return null;
  throw new Refusal(`ε must be a number from ${slider.min} to ${slider.max}.`);
}

function compare() {
  const request = { epsilon: slots.epsilon.value, spend: find("input[name=spend]:checked").value };
  if (request.epsilon) fill("comparison", (signal) => ppmlAsk("compare_tables", request, signal));
}

async function changed(typing) {
  clear("comparison");
  if (await fill("epsilon", (signal) => readEpsilon(signal, typing))) compare();
}

box.oninput = () => changed(true);
box.addEventListener("blur", () => slots.epsilon.value || changed(false));
box.addEventListener("keydown", ({ key }) => key === "Enter" && changed(false));
slider.oninput = () => {
  box.value = slider.value;
  changed(true);
};
for (const choice of findAll("input[name=spend]")) choice.onchange = () => changed(false);
changed(false);
