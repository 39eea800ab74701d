// A CSV file as a header and lines of text, as data/tables reads it, and lines of text as a CSV file.
// A sheet is {name, header, lines, delimiter, encoding}. What takes more of the command's rules is refused, never guessed.
const ppmlCsv = (() => {
  const MAX_MEGABYTES = 20;
  const HEAD = 100; // lines that settle the delimiter and the header
  const DELIMITERS = ["\t", ";", ",", "|"];
  const UTF_16_MARKS = { "255,254": "utf-16le", "254,255": "utf-16be" };
  const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r\n])/;
  const NUMBER = /^[+-]?\d+([.,]\d+)?(e[+-]?\d+)?$/i;

  const filled = (line) => line.filter(Boolean).length;

  function decoded(bytes, encoding, name) {
    const refusal = new Refusal(`${name} is not text in UTF-8. Save it as "CSV UTF-8", or use ppml-hf table predict.`);
    let text;
    try {
      text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    } catch {
      throw refusal;
    }
    if (text.includes("\0")) throw refusal;
    return text;
  }

  // Up to `most` lines of trimmed cells. `stray` says that a quote ended the reading, in the last of them.
  function split(text, delimiter, most = Infinity) {
    const [quoted, bare] = [' *"([^"]*(?:""[^"]*)*)"', `(?! *")([^${delimiter}\\r\\n]*)`];
    const cell = new RegExp(`(?:${quoted}|${bare})([${delimiter}]|\\r\\n?|\\n|$)`, "y");
    const lines = [[]];
    for (;;) {
      const found = cell.exec(text);
      if (!found) return { lines, stray: true };
      const [, inQuotes, asWritten, end] = found;
      lines.at(-1).push((inQuotes?.replaceAll('""', '"') ?? asWritten).trim());
      if (end === delimiter) continue;
      if (!end || lines.length === most) return { lines, stray: false };
      lines.push([]);
    }
  }

  // The one under which most lines agree on their width.
  function delimiterOf(text) {
    const agreements = DELIMITERS.map((delimiter) => {
      const widths = split(text, delimiter, HEAD).lines.map((line) => line.length).filter((width) => width > 1);
      return Math.max(0, ...widths.map((width) => widths.filter((other) => other === width).length));
    });
    return DELIMITERS[agreements.indexOf(Math.max(...agreements))];
  }

  // Titles may stand above the header, which is the first line that is about as full as the rows.
  function headerPlace(lines) {
    const fullest = Math.max(...lines.filter(filled).slice(0, HEAD).map(filled));
    const enough = Math.min(fullest, Math.max(2, Math.ceil(fullest / 2)));
    return lines.findIndex((line) => filled(line) >= enough);
  }

  function requireTable({ name, header, lines, delimiter }) {
    if (!lines.length) throw new Refusal(`${name} has no row below its header.`);
    const repeated = header.find((title, place) => title && header.indexOf(title) < place);
    if (repeated) throw new Refusal(`${name} has two columns called ${repeated}. Give each its own name.`);
    // Two stray quotes make one cell of all that lies between them, other people's rows included.
    const isRow = (text) => text.split(delimiter).length === header.length;
    const holdsRow = (cell) => header.length > 2 && cell.split(/\r\n?|\n/).slice(1, -1).some(isRow);
    lines.forEach((line, row) => {
      const where = `Row ${row + 1} of ${name}`;
      if (line.length !== header.length) throw new Refusal(`${where} has ${line.length} cells, and its header ${header.length}. Mend or remove it.`);
      if (line.some(holdsRow)) throw new Refusal(`${where} has a stray quote. Remove it.`);
    });
  }

  async function read(file) {
    const { name } = file;
    if (file.size > MAX_MEGABYTES * 1e6) throw new Refusal(`${name} is past the page's limit of ${MAX_MEGABYTES} MB. Use ppml-hf table predict.`);
    const bytes = new Uint8Array(await file.arrayBuffer());
    const encoding = UTF_16_MARKS[bytes.subarray(0, 2).join()] ?? "utf-8";
    const text = decoded(bytes, encoding, name);
    const delimiter = delimiterOf(text);
    const { lines: everyLine, stray } = split(text, delimiter);
    if (stray) throw new Refusal(`Line ${everyLine.length} of ${name} has a stray quote. Remove it.`);
    if (!everyLine.some(filled)) throw new Refusal(`${name} is empty.`);
    const [header, ...body] = everyLine.slice(headerPlace(everyLine), everyLine.findLastIndex(filled) + 1);
    // A row of empty cells keeps its number. A blank line is such a row only in a file of one column.
    const lines = body.filter((line) => line.length > 1 || line[0] || header.length === 1);
    const sheet = { name, header, lines, delimiter, encoding };
    requireTable(sheet);
    return sheet;
  }

  // The bytes of a file in a sheet's style. After an apostrophe, a spreadsheet takes no text for a formula.
  function write(lines, { delimiter, encoding }) {
    function written(cell) {
      const inert = FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell;
      const needsQuotes = /["\r\n]/.test(inert) || DELIMITERS.some((mark) => inert.includes(mark));
      const isPlainNumber = NUMBER.test(inert) && !inert.includes(delimiter);
      return needsQuotes && !isPlainNumber ? `"${inert.replaceAll('"', '""')}"` : inert;
    }
    const text = `\ufeff${lines.map((line) => line.map(written).join(delimiter)).join("\r\n")}\r\n`;
    if (encoding === "utf-8") return new TextEncoder().encode(text);
    return new Uint8Array(Uint16Array.from(text.split(""), (unit) => unit.charCodeAt(0)).buffer);
  }

  return { read, write };
})();
