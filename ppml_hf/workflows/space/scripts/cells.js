// What one cell means, as data/tables/values.py and dates.py read it. What takes more of their rules is a problem.
// A cell is {value}, or {problem} where it cannot be read. A value is a number, or a category's place among its values,
// and NaN where it is missing. `stray` marks a number outside the column's bounds, and a value that it does not list.
const ppmlCells = (() => {
  const MISSING = ["", "?", "na", "n/a", "#n/a", "nan", "null", "."];
  const LIMIT = /^([<>]=?|[≤≥]) *(?=.)/; // a laboratory's <0.5 counts as 0.5
  const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
  const TWO_WAYS = /^[+-]?[1-9]\d{0,2}([.,])\d{3}$/; // a fraction, or over a thousand
  const FRACTION = /^[+-]?\d*([.,])\d+(e[+-]?\d+)?$/i;
  const GROUPED = {
    ".": /^[+-]?[1-9]\d{0,2}([, \u00a0\u202f']\d{3})+(\.\d*)?$/,
    ",": /^[+-]?[1-9]\d{0,2}([. \u00a0\u202f']\d{3})+(,\d*)?$/,
  };
  const DAY = /^(\d{4})-(\d\d)-(\d\d)([T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/;
  const [FIRST_YEAR, LAST_YEAR] = [1801, 2200];
  const MILLISECONDS_A_DAY = 86_400_000;

  // Python's casefold: ß is ss, and the Turkish ı is no i.
  const caseless = (text) => text.replace(/[^ı]+/g, (part) => part.toUpperCase().toLowerCase().replaceAll("ς", "σ"));
  const folded = (text) => caseless(text.trim().replace(/\s+/g, " ").normalize());

  // What two ways to write one category have in common. Longer numbers may be codes, whose zeros count.
  function spelling(text) {
    const spaced = folded(text.replace(/(?<=[\p{L}\p{N}])_+(?=[\p{L}\p{N}])|(?<=\p{L})-(?=\p{L})/gu, " "));
    if (!/^[+-]?\d{1,18}(\.\d{1,9}|,\d{1,2}|,\d{4,9})$/.test(spaced)) return spaced;
    const number = spaced.replace(",", ".").replace(/(\.\d{3})0$/, "$1");
    return /^[+-]?\d\./.test(number) ? number.replace("+", "").replace(/\.?0*$/, "") : number;
  }

  const whole = (text) => spelling(text).replace(/^(-?[1-9]\d*)\.0+$/, "$1");

  // Gives a text's place among `values`, or undefined. The closest spelling wins.
  function matcher(values) {
    const tables = [folded, spelling, whole].map((key) => [key, new Map(values.map((value, place) => [key(value), place]))]);
    return (text) => tables.map(([key, places]) => places.get(key(text))).find((place) => place !== undefined);
  }

  function missingTest(column) {
    const code = matcher(column.missing);
    return (text) => MISSING.includes(text.toLowerCase()) || (column.missing.length > 0 && code(text) !== undefined);
  }

  // A listed value wins over a word for missing, as NA may be North America.
  function categoryReader(column) {
    const [placeOf, isMissing] = [matcher(column.values), missingTest(column)];
    const missing = placeOf("(missing)") ?? NaN;
    const unlisted = placeOf("(other)") ?? missing;
    return (text) => {
      const place = placeOf(text);
      if (place !== undefined) return { value: place };
      return isMissing(text) ? { value: missing } : { value: unlisted, stray: true };
    };
  }

  const bare = (text) => text.replaceAll("−", "-").replace(LIMIT, "");
  const doubtfulMark = (text) => TWO_WAYS.exec(bare(text))?.[1];
  const certainMark = (text) => (doubtfulMark(text) ? undefined : FRACTION.exec(bare(text))?.[1]);
  const ranged = (value, { bounds: [low, high] }) => ({ value, stray: value < low || value > high });

  // 3.7 and 64,7 are read as written. Only a named decimal `mark` makes the other one a thousands separator.
  // Without one, 1,234 is a problem, and so is 1.234 with `doubtsPoint`.
  function numberReader(column, { mark, doubtsPoint }) {
    const isMissing = missingTest(column);
    const codes = column.missing.filter((code) => doubtfulMark(code) !== ",").map((code) => Number(bare(code).replace(",", ".")));
    return (text) => {
      let digits = bare(text);
      if (MISSING.includes(digits.toLowerCase()) || /^--?$/.test(digits)) return { value: NaN };
      const doubtful = doubtfulMark(digits);
      if (!mark && (doubtful === "," || (doubtful && doubtsPoint))) {
        return { problem: `could be ${digits.replace(doubtful, "")} or ${digits.replace(doubtful, ".")}`, twoWays: true };
      }
      const separator = GROUPED[mark]?.exec(digits)?.[1][0];
      digits = (separator ? digits.replaceAll(separator, "") : digits).replace(",", ".");
      if (NUMBER.test(digits)) return codes.includes(Number(digits)) ? { value: NaN } : ranged(Number(digits), column);
      if (isMissing(text)) return { value: NaN };
      return { problem: "is no plain number", twoWays: !mark && Object.values(GROUPED).some((shape) => shape.test(bare(text))) };
    };
  }

  // Null for what is not written 2026-03-31. A `stamp` is a place in a calendar of twelve months of 31 days, in years,
  // so that a year is full on the birthday itself.
  function day(text) {
    const [, year, month, date] = (DAY.exec(text) ?? []).map(Number);
    if (!(year >= FIRST_YEAR && year <= LAST_YEAR)) return null;
    const time = new Date(Date.UTC(year, month - 1, date));
    if (time.getUTCMonth() !== month - 1) return null;
    return { year, days: time / MILLISECONDS_A_DAY, stamp: 31 * (12 * year + month) + date };
  }

  const withoutTime = (text) => (DAY.test(text) ? text.split(/[T ]/)[0] : text);

  // The reader takes the column's date, and that of the column which it is counted since or until, if there is one.
  function dateReader(column) {
    const { as: unit, since, until } = column.date;
    const isMissing = missingTest(column);
    return (text, otherText = since ?? until ?? text) => {
      const [first, second] = [text, otherText].map((cell) => (isMissing(cell) || isMissing(withoutTime(cell)) ? {} : day(cell)));
      if (!first || !second) return { problem: "needs dates that are written like 2026-03-31" };
      const [start, end] = since ? [second, first] : [first, second];
      const counts = { year: first.year ?? NaN, days: end.days - start.days, age: Math.floor((end.stamp - start.stamp) / (12 * 31)) };
      return ranged(counts[unit], column);
    };
  }

  // data/tables/placeholders.py: the dates that databases write where there is none.
  const OLD_EPOCHS = ["1840-12-31", "1858-11-17", "1899-12-30", "1899-12-31", "1900-01-01"];
  const REAL_EPOCHS = ["1901-01-01", "1904-01-01", "1960-01-01", "1969-12-31", "1970-01-01", "2099-01-01", "2099-12-31", "2100-01-01"];
  const FEWEST_DAYS = 10; // different ones, to tell what stands apart from them
  const LEAST_GAP = 3653; // days: ten years
  const FEW_ROWS = 3; // one or two far-off dates may be real
  const HEAPED = 5; // times as many rows as any ordinary day has

  // Of a column of dates that `dateReader` can read.
  function placeholders(column, texts) {
    const [isMissing, counts] = [missingTest(column), new Map()];
    for (const text of texts.filter((cell) => !isMissing(cell)).map(withoutTime)) {
      if (!isMissing(text)) counts.set(text, (counts.get(text) ?? 0) + 1);
    }
    const found = OLD_EPOCHS.filter((text) => counts.has(text));
    const ordinary = [...counts.keys()].filter((text) => ![...OLD_EPOCHS, ...REAL_EPOCHS].includes(text)).sort();
    if (ordinary.length < FEWEST_DAYS) return found;
    const between = (earlier, later) => day(later).days - day(earlier).days;
    const [first, second, lastButOne, last] = [0, 1, -2, -1].map((place) => ordinary.at(place));
    const busiest = ordinary.reduce((most, text) => Math.max(most, counts.get(text)), 0);
    const isOutside = (text) => Math.max(between(text, first), between(last, text)) > LEAST_GAP;
    found.push(...REAL_EPOCHS.filter((text) => counts.has(text) && (isOutside(text) || counts.get(text) >= HEAPED * busiest)));
    const farOff = Math.max(between(second, lastButOne), LEAST_GAP);
    if (between(first, second) > farOff && counts.get(first) >= FEW_ROWS) found.push(first);
    if (between(lastButOne, last) > farOff && counts.get(last) >= FEW_ROWS) found.push(last);
    return found;
  }

  const isKnown = ({ value }, column) => !Number.isNaN(value) && column.values[value] !== "(missing)";

  return { folded, matcher, categoryReader, numberReader, dateReader, placeholders, doubtfulMark, certainMark, isKnown };
})();
