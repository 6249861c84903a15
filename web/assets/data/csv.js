// Summaries as `rekap summaries --format csv` prints them.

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

/** @param {string} text */
function cell(text) {
  // A spreadsheet would run these as formulas.
  const inert = /^ *[=+\-@\t\r]/.test(text) ? `'${text}` : text;
  return /[",\r\n]|^\p{White_Space}|^\\\.$/u.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

/** The order of UTF-8 bytes, which `<` does not give beyond U+FFFF. @param {string} a @param {string} b */
function byCodePoints(a, b) {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}
