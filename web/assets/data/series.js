// Summaries as the columns of a chart.

import { startOf } from "./calendar.js";

/** @import { Summary } from "./messages.js" */
/** @import { Plan } from "./range.js" */

/**
 * Lines up the points of several lines by time. Where a line has none there is a hole, and where
 * none has any there is a time with only holes, so that no line crosses a gap.
 * @template {{ start: number }} Point
 * @param {Point[][]} lines @param {Pick<Plan, "every" | "step" | "utc">} plan
 * @returns {{ times: number[], columns: (Point | undefined)[][] }}
 */
export function align(lines, { every, step, utc }) {
  const starts = [...new Set(lines.flatMap((line) => line.map((summary) => summary.start)))].sort((a, b) => a - b);
  const times = starts.flatMap((start, i) => {
    const next = every === "window" ? start + step : startOf(start, every, utc, 1);
    // The browser's rules for a zone may differ from the server's by an hour.
    return (starts[i + 1] ?? next) - next > step / 2 ? [start, next] : [start];
  });
  const columns = lines.map((line) => {
    const byStart = new Map(line.map((summary) => [summary.start, summary]));
    return times.map((time) => byStart.get(time));
  });
  return { times, columns };
}

/**
 * The figures of a whole line. The mean is weighted by count.
 * @param {Summary[]} line
 * @returns {Pick<Summary, "count" | "mean" | "min" | "max"> | undefined}
 */
export function total(line) {
  let [count, hundredths, min, max] = [0, 0, Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const summary of line) {
    count += summary.count;
    hundredths += Math.round(summary.mean * 100) * summary.count;
    min = Math.min(min, summary.min);
    max = Math.max(max, summary.max);
  }
  if (count === 0) return undefined;
  return { count, mean: (Math.sign(hundredths) * Math.round(Math.abs(hundredths) / count)) / 100, min, max };
}
