// Summaries and rows as `rekap summaries --format csv` prints them.

import { writeTime } from "./messages.js";

/** @import { Summary } from "./messages.js" */

const HEADER = "id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max\n";

/** @param {Summary[]} summaries */
export function toCsv(summaries) {
  const rows = summaries
    .toSorted((a, b) => a.start - b.start || byCodePoints(a.device, b.device))
    .map(
      (s) => `${cell(s.device)},${writeTime(s.start)},${s.count},${[s.mean, s.min, s.max].map((t) => t.toFixed(2))}\n`,
    );
  return HEADER + rows.join("");
}

/** @param {Api.Field[]} fields @param {Api.Row[]} rows */
export function rowsToCsv(fields, rows) {
  /** @param {(field: Api.Field) => string} text */
  const line = (text) => `${fields.map((field) => (isNumber(field, text(field)) ? text(field) : cell(text(field))))}\n`;
  return line(({ name }) => name) + rows.map(({ values }) => line(({ name }) => values[name] ?? "")).join("");
}

/** @param {Api.Field} field @param {string} text */
const isNumber = ({ role }, text) => role === "FIELD_ROLE_MEASURE" && /^-?(0|[1-9]\d*)(\.\d+)?$/.test(text);

/** @param {string} text */
function cell(text) {
  // A spreadsheet would run these as formulas. Where decimals have a comma, it starts a new cell at each semicolon.
  const inert = text.replace(/(?![\n\t])\p{Cc}/gu, spellOut).replace(/(^|;)(?=[ \n]*[=+\-@＝＋－＠\t])/g, "$1'");
  return /[",\n]|^\p{White_Space}|^\\\.$/u.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** A control character as Go writes it. @param {string} control */
function spellOut(control) {
  const code = control.charCodeAt(0);
  const letter = "abtnvfr"[code - 7];
  if (letter) return `\\${letter}`;
  return `${code < 0x80 ? "\\x" : "\\u00"}${code.toString(16).padStart(2, "0")}`;
}

/** The order of UTF-8 bytes, which `<` does not give beyond U+FFFF. @param {string} a @param {string} b */
function byCodePoints(a, b) {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}
