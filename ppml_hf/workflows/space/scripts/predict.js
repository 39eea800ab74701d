// The Predict panel. The model comes from the server once. No value of the form or of a file is ever sent.
const MOST_SHOWN = 100; // rows of a file
const fields = findAll(".fields.cells :is(input, select)");
const { slots, fill, clear } = ppmlState(["model", "person", "file", "download"], render);
const number = (value) => `${Number(value.toPrecision(3))}`;

function save(name, content) {
  const link = make("a", { download: name, href: URL.createObjectURL(new Blob([content])) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function options() {
  const box = find("input.time");
  const time = box && Number(box.value.replace(",", ".") || NaN);
  if (box && !(time >= 0 && time <= Number(box.defaultValue))) throw new Refusal(`The time must lie from 0 to ${box.defaultValue}.`);
  return { site: find("select.site")?.value, time };
}

function headline({ columns, shown }) {
  const { label, classes } = slots.model.value.outcome;
  if ("survival" in columns) return `Risk of ${label} by ${find("input.time").value}: ${percent(columns.risk)}`;
  if (shown === undefined) return `Expected ${label}: ${number(columns.prediction)}`;
  const what = /^(1|yes|true)$/i.test(classes[shown]) && classes.length === 2 ? `Risk of ${label}` : `Probability that ${label} is ${classes[shown]}`;
  return `${what}: ${percent(columns[`probability_${classes[shown]}`])}`;
}

function comparison({ columns, shown }) {
  const { prevalence } = slots.model.value;
  if ("survival" in columns) return `Survival until then: ${percent(columns.survival)}.`;
  if (shown === undefined) return "";
  return `The average is ${percent(prevalence[shown])}. Judged against that, the prediction is ${columns.prediction}.`;
}

function partRows({ parts, columns, shown }) {
  const adds = shown === undefined && !("survival" in columns);
  const widest = Math.max(...parts.map(({ part }) => Math.abs(part)));
  return parts.filter(({ part }) => part).sort((one, other) => Math.abs(other.part) - Math.abs(one.part)).map(({ name, part }) => {
    const text = adds ? `${part > 0 ? "+" : "−"} ${number(Math.abs(part))}` : `× ${Math.exp(part).toFixed(2)}`;
    const cell = make("td", { className: part > 0 ? "raises" : "lowers" }, text);
    cell.style.setProperty("--from", `${50 + (50 * Math.min(part, 0)) / widest}%`);
    cell.style.setProperty("--to", `${50 + (50 * Math.max(part, 0)) / widest}%`);
    return make("tr", {}, make("td", {}, name), cell);
  });
}

function fileRows({ answers, rows, ids }) {
  const cell = (name, value) => (typeof value !== "number" ? value : name === "prediction" ? number(value) : percent(value));
  const titles = ["row", ...(ids ? [ids.name] : []), ...Object.keys(answers[0].columns)];
  const lines = answers.slice(0, MOST_SHOWN).map(({ columns }, row) => {
    const open = make("button", { className: "button", ariaLabel: `Show row ${row + 1} in the form`, onclick: () => toForm(rows[row]) }, `${row + 1}`);
    const cells = [open, ...(ids ? [ids.cells[row]] : []), ...Object.entries(columns).map((entry) => cell(...entry))];
    return make("tr", {}, ...cells.map((own) => make("td", {}, own)));
  });
  return [make("tr", {}, ...titles.map((title) => make("th", {}, title))), ...lines];
}

let drawn = null; // the file whose rows are on screen. Drawing them again would lose the keyboard's place
function render({ model, person, file, download }) {
  showStatus(find(".model-status"), model, { busy: "Fetching the model…" }, fetchModel);
  const answer = person.value?.answer;
  const notes = answer ? [comparison(answer), ...person.value.notes].join(" ") : "Fill in the form. An empty field counts as missing.";
  showStatus(find(".person-status"), person, { empty: notes, ready: notes });
  find(".headline").textContent = answer ? headline(answer) : "";
  find(".gist").textContent = answer ? headline(answer) : (person.error?.message ?? "");
  find(".parts tbody").replaceChildren(...(answer ? partRows(answer) : []));
  find(".explained").hidden = !find(".parts tbody tr");

  const count = file.value?.rows.length;
  const shown = count > MOST_SHOWN ? `The first ${MOST_SHOWN} are shown.` : "";
  const ready = [`${file.value?.name}: ${count} rows, answered in this browser.`, shown, ...(file.value?.notes ?? [])].join(" ");
  showStatus(find(".file-status"), file, { empty: "Its header names the columns of the form.", busy: "Reading the file…", ready });
  if (drawn !== file.value) find("table.answers").replaceChildren(...((drawn = file.value) ? fileRows(drawn) : []));
  find("button.answers").hidden = !count;
  showStatus(find(".download-status"), download, { busy: "Fetching the model…" }, downloadModel);
}

function calculate() {
  const model = slots.model.value;
  if (!model || !fields.some(({ value }) => value.trim())) return clear("person");
  return fill("person", () => {
    const texts = new Map(model.columns.map(({ name }, place) => [name, [fields[place].value.trim()]]));
    const { rows, notes } = ppmlCells.typed(model.columns, (name) => texts.get(name));
    const empty = fields.filter(({ value }) => !value.trim()).length;
    if (empty) notes.push(`${empty} of ${fields.length} fields are empty, and count as missing.`);
    return { answer: ppmlCalculator.answer(model, rows[0], options()), notes };
  });
}

function toForm(row) {
  slots.model.value.columns.forEach(({ type, values }, place) => {
    const cell = row[place];
    fields[place].value = Number.isNaN(cell) ? "" : type === "category" ? values[cell] : `${cell}`.replace(/\.\d{3}$/, "$&0");
  });
  calculate().then(() => find(".person-status").scrollIntoView({ block: "center" }));
}

let chosen = null;
function answerFile(file = chosen) {
  const model = slots.model.value;
  if (!(chosen = file) || !model) return;
  fill("file", async () => {
    const [read, own] = [await ppmlCells.readFile(file, model), options()];
    return { ...read, name: file.name, answers: read.rows.map((row) => ppmlCalculator.answer(model, row, own)) };
  });
}

function answerAll() {
  calculate();
  answerFile();
}

// The form and the card were written for the model that the server had when the page was loaded.
async function fetchModel() {
  await fill("model", async (signal) => {
    const model = JSON.parse(await ppmlAsk("calculator", {}, signal));
    if (model.digest === find(".panel").dataset.digest) return model;
    throw new Refusal("The server has another model than when this page was loaded. Reload the page.", "reload");
  });
  answerAll();
}

function downloadModel() {
  fill("download", async (signal) => {
    const text = await ppmlAsk("fetch_table_model", {}, signal);
    save("model.zip", Uint8Array.from(atob(text), (char) => char.charCodeAt(0)));
  });
}

for (const field of fields) field.oninput = calculate;
for (const field of findAll(".fields.options :is(input, select)")) field.oninput = answerAll;
find("button.clear").onclick = () => {
  for (const field of fields) field.value = "";
  calculate();
};
find("button.answers").onclick = () => save("predictions.csv", ppmlCalculator.csv(drawn.answers, drawn.ids));
find("button.model").onclick = downloadModel;
onFile(find("input.rows"), answerFile);
onDrop(answerFile);
fetchModel();
