// Which stretch of time a chart shows, and with how many points.

import { DAY, startOf } from "./calendar.js";

/** @import { Period } from "./calendar.js" */

/** @typedef {{ from: number, to: number }} Range The window starts in [from, to). */
/** @typedef {Range & { every: Period | "window", step: number, utc: boolean }} Plan */

const PRESET_DAYS = new Map(Object.entries({ day: 1, week: 7, month: 30, year: 365 }));
const PERIOD_DAYS = { day: 1, week: 7, month: 30 };
// About one for each pixel.
const ENOUGH_POINTS = 1500;
/** The most summaries in one chart. */
export const MAX_SUMMARIES = 100_000;

/**
 * A preset ends with the newest data, however old that is. Without one, the range is all the data.
 * @param {string} preset @param {Range} data @param {number} now @param {number} window
 * @returns {Range}
 */
export function presetRange(preset, data, now, window) {
  const days = PRESET_DAYS.get(preset);
  if (!days) return data;
  // One reading from a clock that is years ahead must not hide the present.
  const to = data.from <= now && data.to > now + DAY + window ? (Math.floor(now / window) + 1) * window : data.to;
  return { from: to - Math.max(days * DAY, window), to };
}

/**
 * @param {string} chosen by the viewer; anything else than a period or "window" leaves it open
 * @param {Range} range @param {number} window
 * @returns {Period | "window"}
 */
export function resolution(chosen, { from, to }, window) {
  if (chosen === "window" || chosen === "day" || chosen === "week" || chosen === "month") return chosen;
  const [days, windows] = [(to - from) / DAY, (to - from) / window];
  // A few days as a few points would show nothing, so short windows get more room.
  if (windows <= ENOUGH_POINTS || (days <= 7 && windows <= 10 * ENOUGH_POINTS)) return "window";
  if (days <= ENOUGH_POINTS) return "day";
  return days <= 7 * ENOUGH_POINTS ? "week" : "month";
}

/**
 * Widens the range to whole periods, so that no point is the mean of a part.
 * @param {Range} range @param {Period | "window"} every @param {boolean} utc @param {number} window
 * @returns {Plan}
 */
export function plan({ from, to }, every, utc, window) {
  if (every === "window") return { from, to, every, step: window, utc };
  return {
    from: startOf(from, every, utc),
    to: startOf(to - 1, every, utc, 1),
    every,
    step: PERIOD_DAYS[every] * DAY,
    utc,
  };
}
