const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const MOMENT =
  /^(?!0000)(\d{4}-\d\d-\d\d)(?:[T ]((?!24)\d\d:\d\d)(?::([0-5]\d(?:\.\d+)?))?\s?(Z|[+-]\d\d(?::?\d\d)?)?)?$/;
const MONTH = /^(19|20)\d\d-\d\d$/;
const FOLDED_COLUMNS = new Map();
for (const name of COLUMNS) {
  FOLDED_COLUMNS.set(foldName(name), FOLDED_COLUMNS.has(foldName(name)) ? null : name);
}

function foldName(name) {
  return name.normalize("NFKC").toUpperCase().toLowerCase().trim();
}

// Maps each column to its cell. A key may differ from the column in case, Unicode form or padding.
// Returns null if two such keys match one column, or if no key matches any.
function matchColumns(cells) {
  const row = new Map();
  for (const [key, value] of Object.entries(cells)) {
    const name = COLUMNS.has(key) ? key : FOLDED_COLUMNS.get(foldName(key));
    if (name == null || (name !== key && Object.hasOwn(cells, name))) continue;
    if (row.has(name)) return null;
    row.set(name, value);
  }
  return row.size || !COLUMNS.size ? row : null;
}

function matchMoment(value) {
  const moment = String(value).toUpperCase();
  return MOMENT.exec(MONTH.test(moment) ? `${moment}-01` : moment);
}

// NaN stands for no value, and Infinity for a cell that cannot be read.
function cell(row, name) {
  const value = row.get(name);
  return (typeof value === "string" ? value.trim() || null : value) ?? NaN;
}

function isMissing(value) {
  return Number.isNaN(value) || MISSING.has(String(value).toLowerCase());
}

function text(value) {
  return Number.isNaN(value) ? NaN : String(value);
}

function number(value) {
  if (typeof value === "number") return value;
  return isMissing(value) ? NaN : DECIMAL.test(value) ? Number(value) : Infinity;
}

function seconds(value) {
  if (value instanceof Date) return value.getTime() / 1000;
  const parts = matchMoment(value);
  if (!parts) return isMissing(value) ? NaN : Infinity;
  const [, day, time = "00:00", second = 0, zone = "Z"] = parts;
  const offset =
    zone === "Z" ? zone : `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : "00"}`;
  const moment = Date.parse(`${day}T${time}${offset}`) / 1000 + Number(second);
  return Number.isNaN(moment) || !new Date(day).toJSON().startsWith(day) ? Infinity : moment;
}

function zoned(value) {
  return +(value instanceof Date || Boolean(matchMoment(value)?.[4]));
}

function utcOffset(value) {
  const zone = matchMoment(value)?.[4] ?? "Z";
  if (zone === "Z") return NaN;
  const minutes = 60 * zone.slice(1, 3) + (zone.length > 3 ? Number(zone.slice(-2)) : 0);
  return zone[0] === "-" ? -60 * minutes : 60 * minutes;
}

function known(left, right, holds) {
  return Number.isNaN(left) || Number.isNaN(right) ? NaN : +holds;
}

function within(value, most) {
  return Math.abs(value) <= most ? value : NaN;
}

function lookup(key, table, ifNull, otherwise, values) {
  if (Number.isNaN(key)) return ifNull;
  if (!table.has(key)) return otherwise;
  return values ? values[table.get(key)] : table.get(key);
}
