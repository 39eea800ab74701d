// A table model's answers, as TableModel.answers gives them. `model` is what calculator.py makes of it.
// An answer is {columns, parts, shown}: the columns of `table predict`, each term's part, and the class that they speak of.
const ppmlCalculator = (() => {
  const STEPS = 200; // of public/table_summaries/levels.py
  const clip = (value, [low, high]) => Math.min(Math.max(value, low), high);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const largest = (values) => values.indexOf(Math.max(...values));
  const roundToEven = (value) => (Math.abs(value % 1) === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

  function classified({ classes }, answer, probabilities) {
    return { prediction: classes[answer], ...Object.fromEntries(classes.map((name, own) => [`probability_${name}`, probabilities[own]])) };
  }

  // public/regression/equation.py
  function regression(model, row, { site, time }) {
    const { equation, columns, outcome, prevalence } = model;
    function factor({ column: name, kind, value, centre, fill, reach }) {
      const place = columns.findIndex((column) => column.name === name);
      const [cell, { bounds, values }] = [row[place], columns[place]];
      if (kind === "missing") return Number(Number.isNaN(cell));
      if (Number.isNaN(cell)) return fill;
      if (kind === "value") return Number(values[cell] === value);
      return clip(clip(cell, bounds) - centre, [-(reach || Infinity), reach || Infinity]);
    }
    const parts = equation.terms.map(({ name, factors }, term) => {
      return { name, part: factors.map(factor).reduce((product, own) => product * own, equation.coefficients[term]) };
    });
    if (site) parts.push({ name: `site ${site}`, part: equation.sites[site] });
    const eta = equation.intercept + sum(parts.map(({ part }) => part));
    if (equation.family === "linear") return { parts, columns: { prediction: clip(eta, outcome.bounds) } };
    if (equation.family === "logistic") {
      const [risk, event] = [1 / (1 + Math.exp(-eta)), outcome.event];
      const answer = risk > prevalence[event] ? event : 1 - event;
      return { parts, shown: event, columns: classified(outcome, answer, event ? [1 - risk, risk] : [risk, 1 - risk]) };
    }
    const { times, cumulative_hazard: hazards } = equation;
    const at = time ?? times.at(-1);
    const next = Math.max(times.findIndex((own) => own >= at), 1);
    const baseline = hazards[next - 1] + ((hazards[next] - hazards[next - 1]) * (at - times[next - 1])) / (times[next] - times[next - 1]);
    const risk = -Math.expm1(-baseline * Math.exp(clip(eta, [-30, 30])));
    return { parts, columns: { survival: 1 - risk, risk } };
  }

  function level(cell, { type }, [low, high] = []) {
    if (type === "category") return cell;
    const above = type === "integer" ? roundToEven(clip(cell, [low, high]) - low) : clip(cell, [low, high]) - low;
    return type === "integer" && high - low <= STEPS ? above : Math.min(Math.ceil(STEPS * Math.sqrt(above / (high - low))), STEPS);
  }

  // public/table_summaries/bayes.py. A term's part sets the class that is shown against the mean of the others.
  function histograms({ histograms: { tables, trends, interactions, bounds }, columns, outcome, prevalence }, row) {
    const levels = new Map(columns.map((column, place) => {
      return [column.name, Number.isNaN(row[place]) ? -1 : level(row[place], column, bounds?.[column.name] ?? column.bounds)];
    }));
    const trend = (name) => trends[name].at(levels.get(name));
    const empty = columns.every(({ values }, place) => Number.isNaN(row[place]) || values[row[place]] === "(missing)");
    const terms = empty ? [] : [
      ...columns.map(({ name }) => [name, tables[name].at(levels.get(name))]),
      ...interactions.map(([one, other, weights]) => [`${one} × ${other}`, weights.map((weight) => weight * trend(one) * trend(other))]),
    ];
    const logits = prevalence.map((_, own) => sum(terms.map(([, each]) => each[own])));
    const odds = logits.map((logit, own) => Math.exp(logit - Math.max(...logits)) * prevalence[own]);
    const answer = largest(empty ? prevalence : logits);
    const shown = logits.length === 2 ? outcome.event : answer;
    const parts = terms.map(([name, each]) => ({ name, part: each[shown] - (sum(each) - each[shown]) / (each.length - 1) }));
    return { parts, shown, columns: classified(outcome, answer, odds.map((own) => own / sum(odds))) };
  }

  const answer = (model, row, options = {}) => (model.equation ? regression : histograms)(model, row, options);

  // The file that `table predict --out` writes. After an apostrophe, a spreadsheet takes no text for a formula.
  function csv(answers, ids) {
    const cell = (value) => {
      if (typeof value === "number") return Number(value.toPrecision(6));
      const inert = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/.test(value) && !/^[+-]?\d+([.,]\d+)?(e[+-]?\d+)?$/i.test(value) ? `'${value}` : value;
      return `"${inert.replaceAll('"', '""')}"`;
    };
    const header = ["row", ...(ids ? [ids.name] : []), ...Object.keys(answers[0].columns)];
    const lines = answers.map(({ columns }, row) => [`${row + 1}`, ...(ids ? [ids.cells[row]] : []), ...Object.values(columns)]);
    return `\ufeff${[header, ...lines].map((line) => line.map(cell).join()).join("\r\n")}\r\n`;
  }

  return { answer, csv };
})();
