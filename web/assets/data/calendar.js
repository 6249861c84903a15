// Days, weeks and months, in UTC or in the viewer's zone.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @typedef {"day" | "week" | "month"} Period */

/** @param {boolean} utc */
export const zoneName = (utc) => (utc ? "UTC" : new Intl.DateTimeFormat().resolvedOptions().timeZone);

/** @param {number} time @param {boolean} utc */
function dateOf(time, utc) {
  const at = new Date(time);
  return utc
    ? { year: at.getUTCFullYear(), month: at.getUTCMonth(), day: at.getUTCDate(), weekday: at.getUTCDay() }
    : { year: at.getFullYear(), month: at.getMonth(), day: at.getDate(), weekday: at.getDay() };
}

/** @param {number} year @param {number} month @param {number} day @param {boolean} utc */
function midnight(year, month, day, utc) {
  const at = new Date(0); // Date's constructor would read the years up to 99 as 19xx
  if (utc) return at.setUTCFullYear(year, month, day);
  at.setFullYear(year, month, day);
  return at.setHours(0, 0, 0, 0);
}

/**
 * The first instant of the period that holds a time, or of a later one. Weeks start on Monday.
 * @param {number} time @param {Period} period @param {boolean} utc
 */
export function startOf(time, period, utc, later = 0) {
  const { year, month, day, weekday } = dateOf(time, utc);
  if (period === "month") return midnight(year, month + later, 1, utc);
  return midnight(year, month, period === "week" ? day - ((weekday + 6) % 7) + 7 * later : day + later, utc);
}

/** As a date input has it. @param {number} time @param {boolean} utc */
export function writeDay(time, utc) {
  const { year, month, day } = dateOf(time, utc);
  return new Date(midnight(year, month, day, true)).toISOString().slice(0, 10);
}

/** @param {string} day as a date input has it @param {boolean} utc */
export const readDay = (day, utc) => Date.parse(`${day}T00:00:00${utc ? "Z" : ""}`);
