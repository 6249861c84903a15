// How uPlot draws a history: for each device a line of means, and a band from minimum to maximum.

import { DAY, MINUTE } from "../data/calendar.js";
import { time } from "../format.js";

/** @import { Plan } from "../data/range.js" */
/** @import { align } from "../data/series.js" */
/** @import { TimeStyle } from "../format.js" */

// After the times, each device has this many series: maximum, minimum and mean.
const SERIES_PER_DEVICE = 3;
const FIGURES = /** @type {const} */ (["max", "min", "mean"]);

/** @param {ReturnType<typeof align>} aligned @returns {uPlot.AlignedData} */
export function plotData({ times, columns }) {
  return [
    times,
    ...columns.flatMap((column) => FIGURES.map((figure) => column.map((summary) => summary?.[figure] ?? null))),
  ];
}

/**
 * @param {Plan} plan @param {number} devices @param {uPlot.Hooks.Arrays} hooks
 * @returns {Omit<uPlot.Options, "width" | "height">}
 */
export function plotOptions(plan, devices, hooks) {
  const style = getComputedStyle(document.body);
  /** @param {string} name */
  const color = (name) => style.getPropertyValue(`--${name}`).trim();
  const colors = Array.from({ length: devices }, (_, i) => color(`line-${i}`));
  const axis = { stroke: color("muted"), font: `12px ${style.fontFamily}`, ticks: { show: false }, gap: 8 };
  const grid = { stroke: color("rule"), width: 1 };
  const edge = { stroke: "transparent", width: 0, points: { show: false } };
  return {
    ms: 1,
    tzDate: (at) => (plan.utc ? uPlot.tzDate(new Date(at), "UTC") : new Date(at)),
    legend: { show: false },
    padding: [12, 16, 0, 0],
    cursor: {
      y: false,
      drag: { setScale: false },
      points: { size: (_, series) => (series % SERIES_PER_DEVICE ? 0 : 8) },
      bind: { dblclick: () => null },
    },
    scales: {
      x: { range: (plot) => timeRange(plan, plot.data[0]) },
      y: { range: (_, min, max) => temperatureRange(min, max) },
    },
    axes: [
      {
        ...axis,
        grid: { show: false },
        ticks: { stroke: color("edge"), width: 1, size: 4 },
        gap: 4,
        size: 44,
        space: 64,
        values: (_, ticks, _axis, _space, step) => tickLabels(ticks, step, plan.utc),
      },
      {
        ...axis,
        grid,
        space: 44,
        size: (_, labels) => 16 + 7.5 * Math.max(2, ...(labels ?? []).map((label) => label.length)),
        values: (_, ticks) => ticks.map(degrees),
      },
    ],
    series: [
      {},
      ...colors.flatMap((stroke) => [edge, edge, { stroke, width: devices > 1 ? 1.4 : 1.8, points: { show: false } }]),
    ],
    bands: colors.map((stroke, i) => ({
      series: [SERIES_PER_DEVICE * i + 1, SERIES_PER_DEVICE * i + 2],
      fill: stroke + (devices > 1 ? "1f" : "33"),
    })),
    hooks: { ...hooks, draw: [(plot) => drawLonePoints(plot, colors)] },
  };
}

/** @param {number} tick */
const degrees = (tick) => `${Number(tick.toFixed(2))}°`.replace("-", "−");

/** @param {Plan} plan @param {ArrayLike<number>} times @returns {[number, number]} */
function timeRange({ from, to, step }, times) {
  const last = Math.max(to - step, times[times.length - 1] ?? from);
  return last - from < step ? [from - step, last + step] : [from - step / 4, last + step / 4];
}

/** At least a degree, so that noise does not look like weather. @param {number} min @param {number} max @returns {[number, number]} */
function temperatureRange(min, max) {
  const margin = Math.max((max - min) * 0.06, (1 - (max - min)) / 2);
  return [min - margin, max + margin];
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

/** A summary between two gaps has no line or band, so it gets a dot and a whisker. @param {uPlot} plot @param {string[]} colors */
function drawLonePoints(plot, colors) {
  const { ctx, data } = plot;
  ctx.save();
  for (const [device, color] of colors.entries()) {
    const [highs = [], lows = [], means = []] = data.slice(SERIES_PER_DEVICE * device + 1);
    Object.assign(ctx, { fillStyle: color, strokeStyle: `${color}55`, lineWidth: 4 * uPlot.pxRatio, lineCap: "round" });
    for (const [i, mean] of means.entries()) {
      if (typeof mean !== "number" || typeof (means[i - 1] ?? means[i + 1]) === "number") continue;
      const x = plot.valToPos(data[0][i] ?? 0, "x", true);
      ctx.beginPath();
      ctx.moveTo(x, plot.valToPos(highs[i] ?? mean, "y", true));
      ctx.lineTo(x, plot.valToPos(lows[i] ?? mean, "y", true));
      ctx.stroke();
      ctx.beginPath();
      ctx.arc(x, plot.valToPos(mean, "y", true), 3 * uPlot.pxRatio, 0, 2 * Math.PI);
      ctx.fill();
    }
  }
  ctx.restore();
}
