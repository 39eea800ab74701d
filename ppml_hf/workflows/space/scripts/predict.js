// The Predict panel. The model comes from the server once. No value of the form or of a file is ever sent.
const MOST_SHOWN = 100; // rows of a file
const LEAST_SHOWN_CHANCE = 0.001; // no model knows that a risk is 0.0% or 100.0%
const fields = findAll(".fields.cells :is(input, select)");
const [siteChoice, timeBox, decimalChoice, keptChoice] = ["select.site", "input.time", "select.decimal", "select.kept"].map(find);
const { slots, fill, clear } = ppmlState(["model", "sheet", "table", "download"], render);
const number = (value) => `${Number(value.toPrecision(3))}`;

function chance(share) {
  if (share < LEAST_SHOWN_CHANCE) return `under ${percent(LEAST_SHOWN_CHANCE)}`;
  return share > 1 - LEAST_SHOWN_CHANCE ? `over ${percent(1 - LEAST_SHOWN_CHANCE)}` : percent(share);
}

function save(name, content) {
  const link = make("a", { download: name, href: URL.createObjectURL(new Blob([content])) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

// The site and the time, which hold for the form and for the file. `problem` is that of the time.
function readOptions({ equation }) {
  const site = siteChoice?.value;
  if (!timeBox) return { site };
  // As an integer's, its 1.825 is doubted like its 1,825.
  const column = { type: "integer", bounds: [0, equation.times.at(-1)], missing: [] };
  const { value: time, problem } = ppmlRows.field(column, timeBox.value.trim());
  const isPlain = /^[\d.,]+$/.test(timeBox.value.trim()) && !Number.isNaN(time);
  return { site, time, problem: problem ?? (isPlain ? undefined : `must be a number from ${column.bounds.join(" to ")}.`) };
}

function headline({ label, classes, titles, time_unit: unit }, { columns, shown }, { time }) {
  if ("survival" in columns) return `Risk of ${label} within ${time} ${unit}: ${chance(columns.risk)}`;
  if (shown === undefined) return `Expected ${label}: ${number(columns.prediction)}`;
  const isEvent = classes.length === 2 && /^(1|yes|true)$/i.test(classes[shown]);
  const what = isEvent ? `Risk of ${label}` : `Probability that ${label} is ${titles[shown]}`;
  return `${what}: ${chance(columns[`probability_${classes[shown]}`])}`;
}

function comparison({ prevalence, outcome: { classes, titles } }, { columns, shown }) {
  if ("survival" in columns) return [`Survival until then: ${chance(columns.survival)}.`];
  if (shown === undefined) return [];
  const prediction = titles[classes.indexOf(columns.prediction)];
  return [`The average is ${chance(prevalence[shown])}. Judged against that, the prediction is ${prediction}.`];
}

// What the model makes of the form that its reader would not expect.
function formNotes({ columns, equation }, cells) {
  const notes = cells.flatMap(({ note }) => note ?? []);
  const capping = (equation?.terms ?? []).flatMap(({ factors }) => factors).filter(({ kind, limits }) => kind === "number" && limits);
  columns.forEach(({ name, title }, place) => {
    const [low, high] = capping.find(({ column }) => column === name)?.limits ?? [];
    const { value } = cells[place];
    if (value < low || value > high) notes.push(`${title} counts as ${number(value < low ? low : high)}, the model's limit.`);
  });
  const missing = columns.filter((column, place) => !ppmlCells.isKnown(cells[place], column));
  if (missing.length) notes.push(`Counted as missing: ${missing.map(({ title }) => title).join(", ")}.`);
  return notes;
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

// Marks the field, and gives its problem as a sentence.
function mark(field, title, problem) {
  field.setAttribute("aria-invalid", Boolean(problem));
  field.parentElement.querySelector(".problem").textContent = problem ? `This ${problem}` : "";
  return problem ? [`${title} ${problem}`] : [];
}

function drawForm(model, options) {
  const cells = model.columns.map((column, place) => ppmlRows.field(column, fields[place].value.trim()));
  const problems = cells.flatMap(({ problem }, place) => mark(fields[place], model.columns[place].title, problem));
  if (timeBox) problems.push(...mark(timeBox, "The time", options.problem));
  const isAnswered = !problems.length && cells.some((cell, place) => ppmlCells.isKnown(cell, model.columns[place]));
  const answer = isAnswered ? ppmlCalculator.answer(model, cells.map(({ value }) => value), options) : null;
  let gist = "No answer yet.";
  let notes = ["Fill in the form. An empty field counts as missing."];
  if (answer) [gist, notes] = [headline(model.outcome, answer, options), [...comparison(model, answer), ...formNotes(model, cells)]];
  if (problems.length) [gist, notes] = [`No answer: ${problems[0]}`, problems.slice(1)];
  for (const line of findAll(".headline, .gist")) {
    line.textContent = gist;
    line.classList.toggle("failed", problems.length > 0);
    line.classList.toggle("answered", isAnswered);
  }
  find(".person-status").textContent = notes.join(" ");
  find(".parts tbody").replaceChildren(...(answer ? partRows(answer) : []));
  find(".explained").hidden = !find(".parts tbody tr");
}

const keptPlace = () => (keptChoice.value ? Number(keptChoice.value) : null);

function fileRows(model, sheet, { rows }, options) {
  const titles = model.outcome.predictions;
  const copied = (line) => (keptPlace() === null ? [] : [line[keptPlace()]]);
  const shown = (title, value) => (typeof value !== "number" ? value : title === "prediction" ? number(value) : chance(value));
  const lines = rows.slice(0, MOST_SHOWN).map(({ values, refusals }, row) => {
    const opens = { className: "button", ariaLabel: `Show row ${row + 1} in the form`, onclick: () => toForm(values) };
    const first = [values ? make("button", opens, `${row + 1}`) : `${row + 1}`, ...copied(sheet.lines[row])];
    const line = make("tr", {}, ...first.map((cell) => make("td", {}, cell)));
    if (refusals.length) {
      line.append(make("td", { colSpan: titles.length, className: "refused" }, `No answer: ${refusals.join("; ")}`));
    } else {
      const { columns } = ppmlCalculator.answer(model, values, options);
      line.append(...titles.map((title) => make("td", {}, shown(title, columns[title]))));
    }
    return line;
  });
  return [make("tr", {}, ...["row", ...copied(sheet.header), ...titles].map((title) => make("th", {}, title))), ...lines];
}

function fileSummary({ name }, { rows }, { site, time }) {
  const answered = rows.filter(({ refusals }) => !refusals.length).length;
  const sentences = [`${name}: ${answered} of ${rows.length} rows answered in this browser.`];
  if (time !== undefined) sentences.push(`The time is ${time}, as in the form.`);
  if (site) sentences.push(`The site is ${site}, as in the form.`);
  if (rows.length > MOST_SHOWN) sentences.push(`The first ${MOST_SHOWN} are shown.`);
  return sentences.join(" ");
}

function drawFile(model, options) {
  let slot = slots.sheet.value ? slots.table : slots.sheet;
  if (slot.value && options.problem) slot = { phase: "failed", error: new Refusal(`The time in the form ${options.problem}`) };
  const [sheet, table] = [slots.sheet.value, slot.value];
  const ready = table && fileSummary(sheet, table, options);
  showStatus(find(".file-status"), slot, { empty: "Its header has the names of the model's columns.", busy: "Reading the file…", ready });
  find(".file-notes").replaceChildren(...(table?.notes ?? []).map((note) => make("li", {}, note)));
  find("table.answers").replaceChildren(...(table ? fileRows(model, sheet, table, options) : []));
  find(".fields.reading").hidden = !sheet;
  find("button.answers").hidden = !table;
}

function render({ model, download }) {
  showStatus(find(".model-status"), model, { busy: "Fetching the model…" }, fetchModel);
  showStatus(find(".download-status"), download, { busy: "Fetching the model…" }, downloadModel);
  if (!model.value) return;
  const options = readOptions(model.value);
  drawForm(model.value, options);
  drawFile(model.value, options);
}

const redraw = () => render(slots);
const redrawForm = () => slots.model.value && drawForm(slots.model.value, readOptions(slots.model.value));

// A fourth decimal keeps 1.825 from being doubted.
function toForm(row) {
  slots.model.value.columns.forEach((column, place) => {
    const value = row[place];
    const text = column.type === "category" ? column.values[value] : `${value}`.replace(/\.\d{3}$/, "$&0");
    fields[place].value = ppmlCells.isKnown({ value }, column) ? text : "";
  });
  redrawForm();
  find(".stage").scrollIntoView();
}

function clearForm() {
  for (const field of findAll(".stage :is(input, select)")) field.value = field.defaultValue ?? "";
  redraw();
}

function readTable() {
  const [sheet, model] = [slots.sheet.value, slots.model.value];
  if (sheet && model) fill("table", () => ppmlRows.ofSheet(sheet, model, decimalChoice.value || null));
}

// What was chosen for one file never holds for the next.
async function openFile(file) {
  clear("table");
  decimalChoice.value = "";
  keptChoice.replaceChildren(make("option", { value: "" }, "none"));
  if (!(await fill("sheet", () => ppmlCsv.read(file)))) return;
  slots.sheet.value.header.forEach((title, place) => title && keptChoice.append(make("option", { value: place }, title)));
  readTable();
}

function downloadAnswers() {
  const [model, sheet, table] = [slots.model.value, slots.sheet.value, slots.table.value];
  const ending = /\.(tsv|txt)$/i.exec(sheet.name)?.[0] ?? ".csv";
  save(`predictions${ending}`, ppmlCalculator.answersFile(model, sheet, table, readOptions(model), keptPlace()));
}

// The form and the card were written for the model that the server had when the page was loaded.
async function fetchModel() {
  await fill("model", async (signal) => {
    const model = JSON.parse(await ppmlAsk("calculator", {}, signal));
    if (model.digest === find(".panel").dataset.digest) return model;
    throw new Refusal("The server has another model than when this page was loaded. Reload the page.", "reload");
  });
  readTable();
}

function downloadModel() {
  fill("download", async (signal) => {
    const text = await ppmlAsk("fetch_table_model", {}, signal);
    save("model.zip", Uint8Array.from(atob(text), (char) => char.charCodeAt(0)));
  });
}

for (const field of fields) field.oninput = redrawForm;
for (const field of findAll(".fields.options :is(input, select), select.kept")) field.oninput = redraw;
decimalChoice.oninput = readTable;
find("button.clear").onclick = clearForm;
find("button.answers").onclick = downloadAnswers;
find("button.model").onclick = downloadModel;
onFile(find("input.rows"), openFile);
onDrop(openFile);
fetchModel();
