// The Study and Tables panels. The result on screen is always that of the settings that stand above it.
const SETTLE = 400; // milliseconds without a change, before a value counts as meant
const settings = findAll(".setting").map((control) => {
  const [box, slider] = control.querySelectorAll("input");
  return { ...control.dataset, box, slider, line: control.querySelector(".status") };
});
const { slots, fill, clear } = ppmlState([...settings.map(({ name }) => name), "result"], render);

function render({ result }) {
  for (const { name, box, slider, line } of settings) {
    const range = `From ${slider.min} to ${slider.max}.`;
    showStatus(line, slots[name], { empty: range, busy: range, ready: range });
    box.setAttribute("aria-invalid", slots[name].phase === "failed");
  }
  const waiting = settings.map(({ name }) => slots[name]).find(({ phase }) => phase === "busy");
  showStatus(find(".result-status"), waiting ?? result, { busy: "Adding noise and training…" }, simulate);
  // The server wrote this markup from its own data; nothing that a visitor typed is in it.
  find(".result").innerHTML = result.value ?? "";
}

// A number that is too small, as "0." on the way to 0.5 or "1" on the way to 100, counts only once the box is left.
async function read({ title, box, slider }, typing) {
  const [text, whole] = [box.value.trim().replace(",", "."), slider.step >= 1];
  const number = (whole ? /^\d*$/ : /^\d*\.?\d*$/).test(text) ? Number(`0${text}`) : NaN;
  const valid = number >= Number(slider.min) && number <= Number(slider.max);
  if (valid) slider.value = number;
  if (typing) await new Promise((resume) => setTimeout(resume, SETTLE));
  if (valid) return number;
  if (typing && number < Number(slider.min)) return null;
  throw new Refusal(`${title} must be a ${whole ? "whole " : ""}number from ${slider.min} to ${slider.max}.`);
}

function simulate() {
  const request = Object.fromEntries(settings.map(({ name }) => [name, slots[name].value]));
  if (Object.values(request).every(Boolean)) fill("result", (signal) => ppmlAsk(find(".panel").dataset.route, request, signal));
}

async function changed(setting, typing) {
  clear("result");
  if (await fill(setting.name, () => read(setting, typing))) simulate();
}

for (const setting of settings) {
  const { name, box, slider } = setting;
  box.oninput = () => changed(setting, true);
  box.addEventListener("blur", () => slots[name].value || changed(setting, false));
  box.addEventListener("keydown", ({ key }) => key === "Enter" && changed(setting, false));
  slider.oninput = () => {
    box.value = slider.value;
    changed(setting, true);
  };
}
whenShown(async () => {
  await Promise.all(settings.map((setting) => fill(setting.name, () => read(setting, false))));
  simulate();
});
