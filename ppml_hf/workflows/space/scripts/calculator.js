// A table model's answers, as TableModel.answers gives them. `model` is what calculator.py makes of it, and a row has
// at least one value, and no number beyond its bounds (rows.js).
// An answer is {columns, parts, shown}: the columns of `table predict`, each term's part, and the class that they speak of.
const ppmlCalculator = (() => {
  const STEPS = 200; // of analyses/histograms/levels.py
  const MOST_ETA = 30; // of analyses/regression/equation.py
  const DIGITS = 6; // of a number in the file that `table predict` writes
  const clip = (value, [low, high]) => Math.min(Math.max(value, low), high);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const largest = (values) => values.indexOf(Math.max(...values));
  const roundToEven = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

  function classified({ classes }, answer, probabilities) {
    const shares = classes.map((name, place) => [`probability_${name}`, probabilities[place]]);
    return { prediction: classes[answer], ...Object.fromEntries(shares) };
  }

  function factorValue({ kind, value, centre, fill, reach, limits, log }, cell, column) {
    if (kind === "missing") return Number(Number.isNaN(cell));
    if (Number.isNaN(cell)) return fill;
    if (kind === "value") return Number(column.values[cell] === value);
    if (kind === "group") return Number(cell >= limits[0] && cell < limits[1]);
    const capped = limits ? clip(cell, limits) : cell;
    const centred = (log ? Math.log2(capped) : capped) - centre;
    return reach ? clip(centred, [-reach, reach]) : centred;
  }

  function factorName({ kind, value }, { title, value_labels: labels }) {
    if (kind === "number") return title;
    return kind === "missing" ? `${title} missing` : `${title}: ${new Map(labels).get(value) ?? value}`;
  }

  // A term counts for a missing cell too, so it is not called by a value that the person may not have.
  function termName(factors, row, columns) {
    const [first, second] = factors.map((factor) => {
      const place = columns.findIndex(({ name }) => name === factor.column);
      return factorName(Number.isNaN(row[place]) ? { kind: "missing" } : factor, columns[place]);
    });
    return second === undefined || second === first ? first : `${first} × ${second}`;
  }

  // H₀(t), which is linear between its times.
  function baseline({ times, cumulative_hazard: hazards }, time) {
    const next = Math.max(times.findIndex((later) => later >= time), 1);
    const share = (time - times[next - 1]) / (times[next] - times[next - 1]);
    return hazards[next - 1] + share * (hazards[next] - hazards[next - 1]);
  }

  // analyses/regression/equation.py
  function regression({ equation, columns, outcome, prevalence }, row, { site, time }) {
    function read(factor) {
      const place = columns.findIndex(({ name }) => name === factor.column);
      return factorValue(factor, row[place], columns[place]);
    }
    const byName = new Map(); // the terms of one column, such as those of a curve, make one part
    equation.terms.forEach(({ factors }, term) => {
      const name = termName(factors, row, columns);
      const part = factors.map(read).reduce((product, value) => product * value, equation.coefficients[term]);
      byName.set(name, (byName.get(name) ?? 0) + part);
    });
    const parts = [...byName].map(([name, part]) => ({ name, part }));
    if (site) parts.push({ name: `site ${site}`, part: equation.sites[site] });
    const eta = equation.intercept + sum(parts.map(({ part }) => part));
    if (equation.family === "linear") return { parts, columns: { prediction: clip(eta, outcome.bounds) } };
    if (equation.family === "logistic") {
      const [risk, event] = [1 / (1 + Math.exp(-eta)), outcome.event];
      const answer = risk > prevalence[event] ? event : 1 - event;
      return { parts, shown: event, columns: classified(outcome, answer, event ? [1 - risk, risk] : [risk, 1 - risk]) };
    }
    const risk = -Math.expm1(-baseline(equation, time ?? equation.times.at(-1)) * Math.exp(clip(eta, [-MOST_ETA, MOST_ETA])));
    return { parts, columns: { survival: 1 - risk, risk } };
  }

  // A missing cell has the last level.
  function level(cell, { type }, [low, high] = []) {
    if (Number.isNaN(cell)) return -1;
    if (type === "category") return cell;
    const aboveLow = clip(cell, [low, high]) - low;
    const above = type === "integer" ? roundToEven(aboveLow) : aboveLow;
    if (type === "integer" && high - low <= STEPS) return above;
    return Math.min(Math.ceil(STEPS * Math.sqrt(above / (high - low))), STEPS);
  }

  // analyses/histograms/bayes.py. A term's part sets the class that is shown against the mean of the others.
  function histograms({ histograms: { tables, trends, interactions, bounds }, columns, outcome, prevalence }, row) {
    const levels = new Map(columns.map((column, place) => [column.name, level(row[place], column, bounds?.[column.name] ?? column.bounds)]));
    const titles = new Map(columns.map(({ name, title }) => [name, title]));
    const trend = (name) => trends[name].at(levels.get(name));
    const terms = columns.map(({ name, title }) => [title, tables[name].at(levels.get(name))]);
    for (const [one, other, weights] of interactions) {
      terms.push([`${titles.get(one)} × ${titles.get(other)}`, weights.map((weight) => weight * trend(one) * trend(other))]);
    }
    const logits = prevalence.map((_, place) => sum(terms.map(([, byClass]) => byClass[place])));
    const odds = logits.map((logit, place) => Math.exp(logit - Math.max(...logits)) * prevalence[place]);
    const answer = largest(logits);
    const shown = logits.length === 2 ? outcome.event : answer;
    const parts = terms.map(([name, byClass]) => {
      return { name, part: byClass[shown] - (sum(byClass) - byClass[shown]) / (byClass.length - 1) };
    });
    return { parts, shown, columns: classified(outcome, answer, odds.map((share) => share / sum(odds))) };
  }

  const answer = (model, row, options = {}) => (model.equation ? regression : histograms)(model, row, options);

  // The file that `table predict --out` writes, in the sheet's style. `kept` is the place of a column to copy, or null.
  // A row with no answer keeps its line. A last column, `note`, is there only where some row needs it.
  function answersFile(model, sheet, { rows, decimal }, options, kept = null) {
    const titles = model.outcome.predictions;
    const written = (cell) => (typeof cell === "number" ? `${Number(cell.toPrecision(DIGITS))}`.replace(".", decimal) : cell);
    const copied = (line) => (kept === null ? [] : [line[kept]]);
    const hasNotes = rows.some(({ refusals, notes }) => refusals.length || notes.length);
    const noted = (text) => (hasNotes ? [text] : []);
    const lines = rows.map(({ values, refusals, notes }, row) => {
      const columns = refusals.length ? {} : answer(model, values, options).columns;
      const note = refusals.length ? `No answer: ${refusals.join("; ")}` : notes.join("; ");
      return [`${row + 1}`, ...copied(sheet.lines[row]), ...titles.map((title) => written(columns[title] ?? "")), ...noted(note)];
    });
    return ppmlCsv.write([["row", ...copied(sheet.header), ...titles, ...noted("note")], ...lines], sheet);
  }

  return { answer, answersFile };
})();
