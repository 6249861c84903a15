// A page of a summary's rows. Values stand as the job wrote them, so that no digit is lost.

import { isUtc, MAX_COMPARED } from "../address.js";
import { MINUTE } from "../data/calendar.js";
import { groupOf } from "../data/rows.js";
import { element, table } from "../dom.js";
import { time } from "../format.js";

/** @param {Api.Job} job @param {Api.Row[]} rows @param {string[]} compared the groups in the chart @param {(groups: string[]) => void} compare */
export function rowsTable(job, rows, compared, compare) {
  const hasBoxes = compared.length > 0 && job.fields.some(({ role }) => role === "FIELD_ROLE_GROUP");
  const headings = job.fields.map(({ name, role }) => (role === "FIELD_ROLE_MEASURE" ? `#${name}` : name));
  const cells = rows.map((row, i) => [
    ...(hasBoxes ? [box(JSON.stringify(groupOf(job, row)), i, compared, compare)] : []),
    ...job.fields.map((field) => cell(field, row.values[field.name] ?? null)),
  ]);
  const made = table(hasBoxes ? ["", ...headings] : headings, cells);
  for (const heading of made.querySelectorAll("th"))
    heading.classList.toggle("window_end", heading.textContent === "window_end");
  made.dataset.compared = compared.join(); // the boxes' listeners depend on it
  return made;
}

/** @param {Api.Field} field @param {string | null} text */
function cell({ name, role }, text) {
  if (text === null) return element("span", "muted", "null");
  return role === "FIELD_ROLE_WINDOW"
    ? element("time", name, windowTime(Date.parse(text), isUtc()))
    : element("bdi", "", text);
}

/** @param {number} at @param {boolean} utc */
export const windowTime = (at, utc) => time(at, at % MINUTE ? "second" : "minute", utc);

/** @param {string} group @param {number} row @param {string[]} compared @param {(groups: string[]) => void} compare */
function box(group, row, compared, compare) {
  const place = compared.indexOf(group);
  const input = Object.assign(element("input", place >= 0 ? `compare line-${place}` : "compare"), {
    type: "checkbox",
    defaultChecked: place >= 0,
    disabled: place >= 0 && compared.length === 1,
    ariaLabel: `Chart ${JSON.parse(group).join(", ")}`,
  });
  input.dataset.key = String(row);
  // In a full chart, the oldest choice makes room.
  const toggled = place >= 0 ? compared.filter((other) => other !== group) : [...compared, group].slice(-MAX_COMPARED);
  input.addEventListener("change", () => compare(toggled));
  return input;
}
