// From a form or a sheet to a model's rows, as `table predict` reads them. A row has a value for each column (cells.js).
// Where the command would answer with a warning, for an empty row or a number beyond its bounds, the page gives no answer.
const ppmlRows = (() => {
  const { folded, matcher, categoryReader, numberReader, dateReader, placeholders, doubtfulMark, certainMark, isKnown } = ppmlCells;
  const COMMAND = "Mend the file, or use ppml-hf table predict, which reads more and can translate values and units.";
  const MOST_NAMED = 12; // rows, columns or values in one message
  // The limits of data/tables/fit.py and models/tables/reading.py.
  const FEW = 5; // odd cells that any column may hold
  const FEWEST_ROWS = 4 * FEW; // in fewer, an empty column may be only a few missing cells
  const [MOST_UNLISTED, MOST_OUTSIDE, MOST_FOREIGN] = [0.1, 0.2, 0.8]; // of a column's filled cells
  const UNITS_APART = 4; // a number this many times beyond the model's quartiles is foreign
  const MISSING_CODES = [9, 99, 999, 9999, -9, -99, -999, -9999, -77, -88, -888, -998, 888, 997, 998, 8888, 9997, 9998, 99.9, 999.9];
  // How a row of totals begins. The second words may be names, so they count only beside such a row.
  const TOTAL = /^((grand|sub) ?)?(totals?|totale?|totaal|sum|summe|gesamt|insgesamt|mean|average|avg|median|mittelwert|durchschnitt|moyenne|promedio|razem|итого|всего|合计|合計)( ?\(.*\))?:?$/i;
  const STATISTIC = /^(n|count|sd|se|std|st\.? ?dev|standard deviation|variance|iqr|range|min|minimum|max|maximum)\.?:?$/i;

  const count = (cells, test) => cells.filter(test).length;
  const placesWhere = (cells, test) => [...cells.keys()].filter((place) => test(cells[place], place));
  const range = ({ bounds, unit }) => `${bounds.join(" to ")} ${unit ?? ""}`.trim();
  const learned = ({ usual }) => `the model learned from values of about ${usual.map((end) => Number(end.toPrecision(3))).join(" to ")}`;
  const isFarBelow = (value, { usual }) => Boolean(usual) && value > 0 && value < usual[0] / UNITS_APART;
  const isFarAbove = (value, { usual }) => Boolean(usual) && value > usual[1] * UNITS_APART;

  function listing(names) {
    const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
    return names.slice(0, MOST_NAMED).join(", ") + more;
  }

  const rowsNamed = (rows) => `${rows.length > 1 ? "rows" : "row"} ${listing(rows.map((row) => row + 1))}`;

  // One field of the form. It has no file to show its decimal mark, so 1.234 is a fraction only where 1234 cannot be meant.
  function field(column, text) {
    if (column.type === "category") return categoryReader(column)(text);
    const mayBeThousands = column.type === "integer" || column.bounds.some((end) => Math.abs(end) >= 1000);
    const cell = numberReader(column, { doubtsPoint: mayBeThousands })(text);
    if (cell.stray) return { problem: `must lie from ${range(column)}.` };
    if (doubtfulMark(text) && cell.twoWays) return { problem: `${cell.problem}. Write ${text.replace(/[.,]/, "")} or ${text}0.` };
    if (cell.problem) return { problem: `${cell.problem}${cell.twoWays ? ". Write it with no thousands separator" : ""}.` };
    const isForeign = isFarBelow(cell.value, column) || isFarAbove(cell.value, column);
    return isForeign ? { ...cell, note: `Check the unit of ${column.title}: ${learned(column)}.` } : cell;
  }

  // Where the sheet has each column that the model reads. The name itself wins over another case or spacing.
  function columnPlaces({ name: file, header }, columns) {
    const wanted = columns.flatMap(({ name, date }) => (date?.other ? [name, date.other] : name));
    const places = new Map(wanted.map((name) => {
      const alike = placesWhere(header, (title) => !wanted.includes(title) && folded(title) === folded(name));
      return [name, header.includes(name) || alike.length !== 1 ? header.indexOf(name) : alike[0]];
    }));
    const lacking = [...places.keys()].filter((name) => places.get(name) < 0);
    if (lacking.length) throw new Refusal(`${file} has no column ${listing(lacking)}. ${COMMAND}`);
    return places;
  }

  // The rows that begin with a word like Mean, unless the model lists that word as a value of the column.
  function totalRows({ lines }, columns, places) {
    const listed = new Map(columns.map(({ name, values }) => [places.get(name), matcher(values)]));
    function begins(line, words) {
      const place = line?.findIndex(Boolean) ?? -1;
      return place >= 0 && words.test(line[place]) && listed.get(place)?.(line[place]) === undefined;
    }
    const totals = new Set(placesWhere(lines, (line) => begins(line, TOTAL)));
    for (const row of totals) { // a Set's loop also visits what is added to it
      for (const neighbour of [row - 1, row + 1]) if (begins(lines[neighbour], STATISTIC)) totals.add(neighbour);
    }
    return totals;
  }

  // The command passes over a total that has only numbers after its first cell. It reads any other, so those must fit too.
  function isPassedOver([first, ...others]) {
    const read = numberReader({ bounds: [], missing: [] }, { mark: "." });
    return TOTAL.test(first) && !others.some((text) => read(text.replace(/[ %]+$/, "")).problem);
  }

  function median(numbers) {
    const sorted = numbers.toSorted((one, other) => one - other);
    return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
  }

  // Whether a column's 3.250 could be 3250: beside whole numbers like 980, or within its bounds.
  function fitsAsThousands({ bounds }, texts) {
    const read = numberReader({ bounds, missing: [] }, {});
    const [unsure, others] = [true, false].map((wanted) => {
      return texts.filter((text) => (doubtfulMark(text) === ".") === wanted).map((text) => read(text).value);
    });
    if (!unsure.length) return false;
    const hasThreeDigits = (value) => Math.abs(value) >= 100 && Math.abs(value) < 1000;
    if (others.some(hasThreeDigits) && !hasThreeDigits(median(unsure.map(Math.abs)))) return true;
    const typical = 1000 * median(unsure);
    return typical >= bounds[0] && typical <= bounds[1];
  }

  function readCells(columns, texts, decimal) {
    const shows = (column, mark) => texts(column.name).some((text) => certainMark(text) === mark);
    const numbers = columns.filter(({ type, date }) => type !== "category" && !date);
    const hasCommas = numbers.some((column) => shows(column, ","));
    return columns.map((column) => {
      if (column.type === "category") return texts(column.name).map(categoryReader(column));
      if (column.date) {
        const [reader, others] = [dateReader(column), column.date.other ? texts(column.date.other) : []];
        return texts(column.name).map((text, row) => reader(text, others[row]));
      }
      const showsPointsOnly = shows(column, ".") && !shows(column, ",");
      const doubtsPoint = !showsPointsOnly && (column.type === "integer" || hasCommas || fitsAsThousands(column, texts(column.name)));
      return texts(column.name).map(numberReader(column, { mark: column.decimal ?? decimal, doubtsPoint }));
    });
  }

  function requireReadable(file, column, cells) {
    const rows = placesWhere(cells, ({ problem }) => problem);
    if (!rows.length) return;
    const { problem, twoWays } = cells[rows[0]];
    const others = rows.length > 1 ? ` Its cells in ${rowsNamed(rows.slice(1))} cannot be read either.` : "";
    const remedy = twoWays ? "Choose the file's decimal mark." : COMMAND;
    throw new Refusal(`In row ${rows[0] + 1} of ${file}, ${column.name} ${problem}.${others} ${remedy}`);
  }

  // The command passes over a row of units, or a header's second row, and numbers the other rows without it.
  function requireNoSecondHeader({ name, lines: [first] }, columns, cells) {
    const hasNumber = first.some((text) => /^[<>]?-?[\d.,]*\d[\d.,]*$/.test(text));
    const isUnderstood = cells.some((cell, place) => isKnown(cell, columns[place])) && !cells.some(({ stray }) => stray);
    const mayHoldUnit = first.some((text) => text && !/\d$/.test(text));
    if (!hasNumber && !isUnderstood && mayHoldUnit) throw new Refusal(`Row 1 of ${name} may hold units or names, and no person. ${COMMAND}`);
  }

  function requireRealDates(column, texts) {
    for (const name of column.date.other ? [column.name, column.date.other] : [column.name]) {
      const found = placeholders(column, texts(name));
      const rows = placesWhere(texts(name), (text) => found.some((date) => text.startsWith(date)));
      if (rows.length) throw new Refusal(`In ${rowsNamed(rows)}, ${name} seems to use ${listing(found)} in place of a date. Fill in or empty those cells.`);
    }
  }

  function categoryMisfit(column, cells, filled) {
    const strays = placesWhere(cells, ({ stray }) => stray);
    const tooMany = strays.length > Math.max(FEW - 1, MOST_UNLISTED * filled) || 2 * strays.length > cells.length;
    const noneListed = strays.length === filled && filled >= FEWEST_ROWS;
    if (column.values.includes("(other)") ? !noneListed : !tooMany) return null;
    return `In ${rowsNamed(strays)}, ${column.name} is not among its values: ${listing(column.values)}.`;
  }

  // Codes such as 999 that lie at either end of the numbers, and stand apart from all others.
  function likelyCodes({ bounds: [lowBound, highBound] }, numbers) {
    const distinct = [...new Set(numbers)].sort((one, other) => one - other);
    const isOrdinary = (value) => !MISSING_CODES.includes(value);
    const [low, high] = [distinct.find(isOrdinary), distinct.findLast(isOrdinary)];
    if (!(low < high)) return [];
    return distinct.filter((value) => value < low || value > high).filter((code) => {
      const uses = count(numbers, (value) => value === code);
      const spansAway = Math.max(code - high, low - code) / (high - low);
      if (code < 0 && low >= 0) return lowBound >= 0 || uses > 1;
      if (code >= lowBound && code <= highBound) return uses > 2 && spansAway > 1 && Math.abs(code) > 9;
      return uses > 2 ? spansAway > 0.25 : spansAway > 1 && Math.abs(code) > 100;
    });
  }

  function numberMisfit(column, cells, filled) {
    const numbers = cells.map(({ value }) => value).filter((value) => !Number.isNaN(value));
    const codes = column.date ? [] : likelyCodes(column, numbers);
    if (codes.length) {
      const rows = placesWhere(cells, ({ value }) => codes.includes(value));
      return `In ${rowsNamed(rows)}, ${column.name} seems to use ${listing(codes)} as a code for a missing value.`;
    }
    const [low, high] = column.bounds;
    const margin = (high - low) / 2;
    const far = count(numbers, (value) => value > high + margin || value < (low > 0 ? low / 2 : low - margin));
    const strays = placesWhere(cells, ({ stray }) => stray);
    if (strays.length > Math.max(FEW - 1, MOST_OUTSIDE * filled) || 2 * far > cells.length) {
      return `In ${rowsNamed(strays)}, ${column.name} is outside ${range(column)}. Check the unit.`;
    }
    const foreign = Math.max(...[isFarBelow, isFarAbove].map((isFar) => count(numbers, (value) => isFar(value, column))));
    return foreign >= Math.max(FEW, MOST_FOREIGN * filled) ? `${column.name} seems to be in other units: ${learned(column)}.` : null;
  }

  // A column that means something else by its cells than the model does refuses the whole file.
  function requireFit(column, cells) {
    const filled = count(cells, (cell) => cell.stray || isKnown(cell, column));
    if (!filled && cells.length >= FEWEST_ROWS) throw new Refusal(`${column.name} is empty in every row. Check the export.`);
    const misfit = (column.type === "category" ? categoryMisfit : numberMisfit)(column, cells, filled);
    if (misfit) throw new Refusal(`${misfit} ${COMMAND}`);
  }

  // Why a row gets no answer, and what else its reader should know.
  function judged(cells, columns, isTotal) {
    if (isTotal) return { values: null, refusals: ["it looks like a total, and not a person"], notes: [] };
    if (!cells.some((cell, place) => isKnown(cell, columns[place]))) {
      return { values: null, refusals: ["it has no value that the model knows"], notes: [] };
    }
    const [refusals, notes] = [[], []];
    for (const column of columns.filter((_, place) => cells[place].stray)) {
      const instead = column.values.includes("(other)") ? "(other)" : "missing";
      if (column.type === "category") notes.push(`${column.name} is not among its values, and counts as ${instead}`);
      else refusals.push(`${column.name} is outside ${range(column)}`);
    }
    return { values: cells.map(({ value }) => value), refusals, notes: refusals.length ? [] : notes };
  }

  // One sentence for each remark, which names its rows.
  function remarks(rows, kind, sentence) {
    const rowsOf = new Map();
    rows.forEach((row, place) => {
      for (const remark of row[kind]) {
        if (!rowsOf.has(remark)) rowsOf.set(remark, []);
        rowsOf.get(remark).push(place);
      }
    });
    return [...rowsOf].map(([remark, places]) => sentence(rowsNamed(places), remark));
  }

  // With no fraction to go by, semicolons are the sign of a spreadsheet that writes decimal commas.
  function decimalStyle({ lines, delimiter }, columns, places) {
    const numbers = columns.filter(({ type }) => type !== "category").map(({ name }) => places.get(name));
    const marks = new Set(lines.flatMap((line) => numbers.map((place) => certainMark(line[place]) ?? doubtfulMark(line[place]))));
    if (marks.has(",") !== marks.has(".")) return marks.has(",") ? "," : ".";
    return delimiter === ";" ? "," : ".";
  }

  // Gives {rows, notes, decimal}. A row is {values, refusals, notes}. `decimal` is the mark that the user named, if any.
  function ofSheet(sheet, { columns, combines }, decimal = null) {
    if (combines) throw new Refusal("This model combines each person's rows. For a file, use ppml-hf table predict.");
    const places = columnPlaces(sheet, columns);
    const totals = totalRows(sheet, columns, places);
    const isRead = sheet.lines.map((line, row) => !(totals.has(row) && isPassedOver(line)));
    const texts = (name) => sheet.lines.map((line, row) => (isRead[row] ? line[places.get(name)] : ""));
    const cells = readCells(columns, texts, decimal);
    const cellsOfRow = (row) => cells.map((column) => column[row]);
    columns.forEach((column, place) => requireReadable(sheet.name, column, cells[place]));
    for (const column of columns.filter(({ date }) => date)) requireRealDates(column, texts);
    requireNoSecondHeader(sheet, columns, cellsOfRow(0));
    columns.forEach((column, place) => requireFit(column, cells[place].slice(0, isRead.lastIndexOf(true) + 1)));
    const rows = sheet.lines.map((_, row) => judged(cellsOfRow(row), columns, totals.has(row)));
    const notes = [
      ...remarks(rows, "refusals", (named, reason) => `No answer for ${named}: ${reason}.`),
      ...remarks(rows, "notes", (named, note) => `In ${named}, ${note}.`),
    ];
    return { rows, notes, decimal: decimal ?? decimalStyle(sheet, columns, places) };
  }

  return { field, ofSheet };
})();
