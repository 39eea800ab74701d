// From text to a model's rows, as public/tables reads them. Whatever takes more of its rules is refused, never guessed.
// A row has a number, or a category's place among its values, for each column. A missing cell is NaN.
const ppmlCells = (() => {
  const MAX_BYTES = 20_000_000;
  const MISSING = ["", "?", "na", "n/a", "#n/a", "nan", "null", "."];
  const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
  const TWO_WAYS = /^[+-]?[1-9]\d{0,2}([.,])\d{3}$/; // a fraction, or over a thousand
  const CODE = /^-?(9{1,4}|77|88|888+|99+[78]|99+\.9)$/; // which exports use for a missing value
  const COMMAND = "Mend the file, or use ppml-hf table predict, which reads more and can translate values and units.";

  const folded = (text) => text.trim().replace(/\s+/g, " ").normalize().toUpperCase().toLowerCase();
  const spelled = (text) => folded(text.replace(/(?<=[\p{L}\p{N}])_+(?=[\p{L}\p{N}])|(?<=\p{L})-(?=\p{L})/gu, " "));
  const whole = (text) => spelled(text).replace(/^(0|-?[1-9]\d*)(\.0{1,9}|,00?)$/, "$1");
  const isMissing = (text, { missing }) => MISSING.includes(folded(text)) || missing.some((code) => whole(code) === whole(text));

  function matcher(values) {
    const tables = [folded, spelled, whole].map((key) => [key, new Map(values.map((value, place) => [key(value), place]))]);
    return (text) => tables.map(([key, places]) => places.get(key(text))).find((place) => place !== undefined);
  }

  // Each reader gives {value}, with `stray` where the model does not know the cell, or {problem}.
  function categoryReader(column) {
    const place = matcher(column.values);
    const [missing, other] = [place("(missing)") ?? NaN, place("(other)")];
    return (text) => {
      if (place(text) !== undefined) return { value: place(text) };
      if (isMissing(text, column)) return { value: missing };
      return /\d[.,]\d/.test(text) ? { problem: "is not among its values" } : { value: other ?? missing, stray: true };
    };
  }

  function numberReader(column, hasCommas) {
    const mark = column.decimal ?? (column.type === "real" && !hasCommas ? "." : null);
    const codes = column.missing.map((code) => Number(code.replace(",", ".")));
    return (cell) => {
      const text = cell.replace("−", "-").replace(/^([<>]=?|[≤≥]) *(?=.)/, "");
      const value = Number(text.replace(",", "."));
      if (isMissing(text, column) || /^--?$/.test(text) || codes.includes(value)) return { value: NaN };
      if (!NUMBER.test(text.replace(",", "."))) return { problem: "is no plain number" };
      if ((TWO_WAYS.exec(text)?.[1] ?? mark) !== mark) return { problem: "could be a fraction, or over a thousand" };
      return ranged(value, column);
    };
  }

  function ranged(value, { bounds: [low, high] }) {
    const [stray, margin] = [value < low || value > high, (high - low) / 2];
    if (stray && CODE.test(value)) return { problem: "looks like a code for a missing value" };
    return { value, stray, far: value > high + margin || value < (low > 0 ? low / 2 : low - margin) };
  }

  // Days since 1970, and the place in a calendar of twelve months of 31 days. Null for what is not written 2026-03-31.
  function day(text, column) {
    if (isMissing(text, column)) return { year: NaN, days: NaN, stamp: NaN };
    const [written, year, month, date] = /^(\d{4})-(\d\d)-(\d\d)(?=$|[T ]\d\d:\d\d)/.exec(text) ?? [];
    const time = new Date(Date.UTC(year, month - 1, date));
    if (!written || !time.toISOString().startsWith(written)) return null;
    return { year: Number(year), days: time / 86_400_000, stamp: 372 * year + 31 * month + Number(date) };
  }

  function readDate(text, otherText, column) {
    const { as: unit, since } = column.date;
    const [own, other] = [text, otherText ?? text].map((cell) => day(cell, column));
    if (!own || !other) return { problem: "needs dates that are written like 2026-03-31" };
    const [start, end] = since ? [other, own] : [own, other];
    return ranged({ year: own.year, days: end.days - start.days, age: Math.floor((end.stamp - start.stamp) / 372) }[unit], column);
  }

  // What the model does not know of a column: a note, or a refusal by the limits of public/tables/fit.py.
  function misfit(column, cells) {
    const count = (test) => cells.filter(test).length;
    const [strays, filled] = [count(({ stray }) => stray), count(({ value, stray }) => stray || !Number.isNaN(value))];
    if (!filled && cells.length >= 20) throw new Refusal(`${column.name} is empty in every row. Check the export.`);
    const some = cells.length > 1 ? `${strays} of ${filled} cells of ${column.name} are` : `${column.name} is`;
    if (column.type === "category") {
      const open = column.values.includes("(other)");
      const unfit = open ? strays === filled && filled >= 20 : strays > Math.max(4, filled / 10) || 2 * strays > cells.length;
      if (unfit) throw new Refusal(`${some} not among its values: ${column.values.slice(0, 12).join(", ")}. ${COMMAND}`);
      return strays && !open ? `${some} not among its values, which counts as missing.` : [];
    }
    if (column.usual) {
      const [lower, upper] = column.usual;
      const foreign = Math.max(count(({ value }) => value > 0 && value < lower / 4), count(({ value }) => value > upper * 4));
      const learned = `the model learned from values of about ${+lower.toPrecision(3)} to ${+upper.toPrecision(3)}`;
      if (foreign >= Math.max(5, 0.8 * filled)) throw new Refusal(`${column.name} seems to be in other units: ${learned}. ${COMMAND}`);
    }
    const outside = `${some} outside ${column.bounds.join(" to ")} ${column.unit ?? ""}`.trim();
    if (strays > Math.max(4, filled / 5) || 2 * count(({ far }) => far) > cells.length) throw new Refusal(`${outside}. Check the unit.`);
    return strays ? `${outside}, which counts as the nearest bound.` : [];
  }

  // `texts(name)` gives a column's cells. With `dates`, a column of dates holds them, and not the number made of them.
  function typed(columns, texts, { dates = false, file = null } = {}) {
    const hasCommas = file && columns.some(({ name, type }) => type !== "category" && texts(name).some((text) => text.includes(",")));
    const read = columns.map((column) => {
      const reader = column.type === "category" ? categoryReader(column) : numberReader(column, hasCommas);
      const others = column.date?.other && dates ? texts(column.date.other) : [];
      return texts(column.name).map((text, row) => {
        const cell = column.date && dates ? readDate(text, others[row] ?? column.date.since ?? column.date.until, column) : reader(text);
        if (!cell.problem) return cell;
        throw new Refusal(file ? `In row ${row + 1} of ${file}, ${column.name} ${cell.problem}. ${COMMAND}` : `${column.name} ${cell.problem}.`);
      });
    });
    const notes = columns.flatMap((column, place) => misfit(column, read[place]));
    return { rows: read[0].map((_, row) => read.map((cells) => cells[row].value)), notes };
  }

  // Lines of trimmed cells, or null where a quote is stray.
  function split(text, delimiter) {
    const cell = new RegExp(`(?: *"((?:[^"]|"")*)"|(?! *")([^${delimiter}\\r\\n]*))([${delimiter}]|\\r\\n?|\\n|$)`, "y");
    const lines = [[]];
    for (let end = delimiter; end; ) {
      const found = cell.exec(text);
      if (!found) return null;
      lines.at(-1).push((found[1]?.replaceAll('""', '"') ?? found[2]).trim());
      if ((end = found[3]) !== delimiter) lines.push([]);
    }
    while (lines.length && !lines.at(-1).some(Boolean)) lines.pop();
    return lines;
  }

  function decoded(bytes, name) {
    const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()] ?? "utf-8";
    try {
      const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
      if (!text.includes("\0")) return text;
    } catch {
      // refused below
    }
    throw new Refusal(`${name} is not text in UTF-8. Save it as "CSV UTF-8", or use ppml-hf table predict.`);
  }

  // Gives {rows, notes}, and `ids`: the name and cells of the first column that the model does not read, if any.
  async function readFile(file, { columns, combines }) {
    if (combines) throw new Refusal("This model combines each person's rows. For a file, use ppml-hf table predict.");
    if (file.size > MAX_BYTES) throw new Refusal(`${file.name} is past the page's limit of 20 MB. Use ppml-hf table predict.`);
    const text = decoded(new Uint8Array(await file.arrayBuffer()), file.name);
    const wanted = columns.flatMap(({ name, date }) => (date?.other ? [name, date.other] : name));
    const lacking = (line) => wanted.filter((name) => !line.map(folded).includes(folded(name)));
    const head = text.split(/\r\n?|\n/, 100); // a title may stand above the header
    const tries = [...",;\t|"].flatMap((mark) => head.map((line, at) => ({ mark, at, lacks: lacking(split(line, mark)?.[0] ?? []) })));
    const { mark, at, lacks } = tries.reduce((best, own) => (own.lacks.length < best.lacks.length ? own : best));
    if (lacks.length) throw new Refusal(`${file.name} has no column ${lacks.slice(0, 12).join(", ")}. ${COMMAND}`);
    const [header, ...body] = split(text.replace(new RegExp(`^([^\\r\\n]*(\\r\\n?|\\n)){${at}}`), ""), mark) ?? [];
    if (!header) throw new Refusal(`${file.name} has a stray quote.`);
    const lines = body.filter((line) => line.length > 1 || line[0] || header.length === 1);
    if (!lines.length) throw new Refusal(`${file.name} has no row below its header.`);
    const ragged = lines.findIndex((line) => line.length !== header.length);
    if (ragged >= 0) throw new Refusal(`Row ${ragged + 1} of ${file.name} has ${lines[ragged].length} cells, and its header ${header.length}.`);
    const texts = (name) => {
      const [place, twin] = [...header.keys()].filter((own) => folded(header[own]) === folded(name));
      if (twin) throw new Refusal(`${file.name} has two columns called ${name}.`);
      return lines.map((line) => line[place]);
    };
    const spare = header.findIndex((name) => name && !wanted.map(folded).includes(folded(name)));
    const ids = spare < 0 ? null : { name: header[spare], cells: lines.map((line) => line[spare]) };
    return { ...typed(columns, texts, { dates: true, file: file.name }), ids };
  }

  return { typed, readFile };
})();
