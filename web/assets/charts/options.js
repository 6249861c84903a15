// How uPlot draws any of the page's charts, and one of plain lines.

import { DAY, MINUTE } from "../data/calendar.js";
import { time } from "../format.js";

/** @import { TimeStyle } from "../format.js" */
/** @import { Drawing } from "./chart.js" */

/** @param {string} name of a colour in the style sheet */
export const color = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

/** @param {boolean} utc @param {(tick: number) => string} label @returns {Partial<uPlot.Options>} */
export function frameOptions(utc, label) {
  const font = `12px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { stroke: color("muted"), font, ticks: { show: false }, gap: 8 };
  return {
    ms: 1,
    tzDate: (at) => (utc ? uPlot.tzDate(new Date(at), "UTC") : new Date(at)),
    legend: { show: false },
    padding: [12, 16, 0, 0],
    cursor: { y: false, drag: { setScale: false }, bind: { dblclick: () => null } },
    axes: [
      {
        ...axis,
        grid: { show: false },
        ticks: { stroke: color("edge"), width: 1, size: 4 },
        gap: 4,
        size: 44,
        space: 72,
        values: (_, ticks, _axis, _space, step) => tickLabels(ticks, step, utc),
      },
      {
        ...axis,
        grid: { stroke: color("rule"), width: 1 },
        space: 44,
        size: (_, labels) => 16 + 7.5 * Math.max(2, ...(labels ?? []).map((text) => text.length)),
        values: (_, ticks) => ticks.map(label),
      },
    ],
  };
}

const ticksFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });

/**
 * @param {number[]} times @param {(number | null)[][]} columns @param {string[]} colors @param {boolean} utc
 * @returns {Drawing}
 */
export function lines(times, columns, colors, utc) {
  /** @param {string} stroke @returns {uPlot.Series} */
  const series = (stroke) => ({ stroke, width: 1.8, points: { size: 6, space: 40, fill: stroke, filter: lonePoints } });
  return {
    shape: [colors, utc],
    data: [times, ...columns],
    options: () => ({
      ...frameOptions(utc, ticksFormat.format),
      scales: {
        x: { range: timeRange },
        y: {
          range: (_, min, max) =>
            min || max ? uPlot.rangeNum(Math.min(0, min), Math.max(0, max), 0.08, true) : [0, 1],
        },
      },
      series: [{}, ...colors.map(color).map(series)],
    }),
  };
}

/** @param {uPlot} plot @returns {[number, number]} */
function timeRange({ data: [times] }) {
  const [first = 0, last = 0] = [times[0], times[times.length - 1]];
  const span = Math.max(last - first, MINUTE);
  return [last - 1.02 * span, last + 0.02 * span];
}

/** Where there is no room for every dot, a point between two gaps still gets one. @param {uPlot} plot @param {number} series @param {boolean} hasRoom */
function lonePoints({ data }, series, hasRoom) {
  const values = data[series] ?? [];
  return hasRoom
    ? null
    : [...values.keys()].filter((i) => values[i] !== null && typeof (values[i - 1] ?? values[i + 1]) !== "number");
}

/** Under the first label, and wherever it changes, stands the larger unit. @param {number[]} ticks @param {number} step @param {boolean} utc */
function tickLabels(ticks, step, utc) {
  const [fine, coarse] = tickStyles(step);
  const context = ticks.map((tick) => (coarse ? time(tick, coarse, utc) : ""));
  return ticks.map((tick, i) => time(tick, fine, utc) + (context[i] === context[i - 1] ? "" : `\n${context[i]}`));
}

/** @param {number} step @returns {[TimeStyle, TimeStyle?]} */
function tickStyles(step) {
  if (step >= 365 * DAY) return ["year"];
  if (step >= 28 * DAY) return ["monthAlone", "year"];
  if (step >= DAY) return ["dayAlone", "year"];
  return [step >= MINUTE ? "minuteAlone" : "secondAlone", "dayAlone"];
}
