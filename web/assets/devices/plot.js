// How uPlot draws a history: for each device a line of means, and a band from minimum to maximum.

import { color, frameOptions } from "../charts/options.js";

/** @import { Drawing } from "../charts/chart.js" */
/** @import { Summary } from "../data/messages.js" */
/** @import { Plan } from "../data/range.js" */

// After the times, each device has this many series: maximum, minimum and mean.
const SERIES_PER_DEVICE = 3;
const FIGURES = /** @type {const} */ (["max", "min", "mean"]);

/** @param {{ times: number[], columns: (Summary | undefined)[][] }} aligned @param {Plan} plan @returns {Drawing} */
export function drawingOf({ times, columns }, plan) {
  const figures = columns.flatMap((column) =>
    FIGURES.map((figure) => column.map((summary) => summary?.[figure] ?? null)),
  );
  return { shape: [plan, columns.length], data: [times, ...figures], options: () => plotOptions(plan, columns.length) };
}

/** @param {Plan} plan @param {number} devices @returns {Omit<uPlot.Options, "width" | "height">} */
function plotOptions(plan, devices) {
  const colors = Array.from({ length: devices }, (_, i) => color(`line-${i}`));
  const frame = frameOptions(plan.utc, degrees);
  const edge = { stroke: "transparent", width: 0, points: { show: false } };
  return {
    ...frame,
    cursor: { ...frame.cursor, points: { size: (_, series) => (series % SERIES_PER_DEVICE ? 0 : 8) } },
    scales: {
      x: { range: (plot) => timeRange(plan, plot.data[0]) },
      y: { range: (_, min, max) => temperatureRange(min, max) },
    },
    series: [
      {},
      ...colors.flatMap((stroke) => [edge, edge, { stroke, width: devices > 1 ? 1.4 : 1.8, points: { show: false } }]),
    ],
    bands: colors.map((stroke, i) => ({
      series: [SERIES_PER_DEVICE * i + 1, SERIES_PER_DEVICE * i + 2],
      fill: stroke + (devices > 1 ? "1f" : "33"),
    })),
    hooks: { draw: [(plot) => drawLonePoints(plot, colors)] },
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
