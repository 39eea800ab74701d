// The Study and Tables panels. The result on screen is always that of the settings that stand above it.
const SETTLE = 400; // milliseconds without a change, before a value counts as meant
const settings = findAll(".setting").map((control) => {
  const [box, slider] = control.querySelectorAll("input");
  return { ...control.dataset, box, slider, line: control.querySelector(".status") };
});
const choices = findAll(".choice").map((control) => ({ name: control.dataset.name, list: control.querySelector("select") }));
const { slots, fill, clear } = ppmlState([...settings.map(({ name }) => name), "result"], render);
const isWhole = ({ slider }) => slider.step >= 1;
const rule = (setting) => `${setting.title} must be a ${isWhole(setting) ? "whole " : ""}number from ${setting.slider.min} to ${setting.slider.max}.`;
let markup = ""; // of the runs that are done

function render({ result }) {
  for (const { name, box, slider, line } of settings) {
    const range = `From ${slider.min} to ${slider.max}.`;
    showStatus(line, slots[name], { empty: range, busy: range, ready: range });
    box.setAttribute("aria-invalid", slots[name].phase === "failed");
  }
  const settling = settings.map(({ name }) => slots[name]).find(({ phase }) => phase === "busy");
  const unfit = settings.find(({ name }) => !slots[name].value);
  const words = { busy: "Adding noise and training…", empty: unfit && `No result. ${rule(unfit)}` };
  showStatus(find(".result-status"), settling ?? result, words, simulate);
  showResult(["busy", "ready"].includes(result.phase) ? markup : "");
}

// The server wrote this markup from its own data; nothing that a visitor typed is in it.
function showResult(html) {
  find(".result").innerHTML = markup = html;
}

// A number that is too small, as "0." on the way to 0.5 or "1" on the way to 100, is marked only once the box is left.
async function read(setting, typing) {
  const { box, slider } = setting;
  const text = box.value.trim().replace(",", ".");
  const number = (isWhole(setting) ? /^\d*$/ : /^\d*\.?\d*$/).test(text) ? Number(`0${text}`) : NaN;
  const valid = number >= Number(slider.min) && number <= Number(slider.max);
  if (valid) slider.value = number;
  if (typing) await new Promise((resume) => setTimeout(resume, SETTLE));
  if (valid) return number;
  if (typing && number < Number(slider.min)) return null;
  throw new Refusal(rule(setting));
}

// The server adds one run for each request, so a simulation stops once nobody waits for it.
function simulate() {
  const request = Object.fromEntries([
    ...settings.map(({ name }) => [name, slots[name].value]),
    ...choices.map(({ name, list }) => [name, list.value]),
  ]);
  if (!Object.values(request).every(Boolean)) return;
  fill("result", async (signal) => {
    for (;;) {
      const { html, finished } = await ppmlAsk(find(".panel").dataset.route, request, signal);
      signal.throwIfAborted();
      showResult(html);
      if (finished) return;
    }
  });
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
for (const { list } of choices) {
  list.oninput = () => {
    clear("result");
    simulate();
  };
}
whenShown(async () => {
  await Promise.all(settings.map((setting) => fill(setting.name, () => read(setting, false))));
  simulate();
});
