// How far apart the partners of near misses were, on a logarithmic scale, against the join's window.

import { DAY, HOUR, MINUTE } from "../data/calendar.js";
import { element } from "../dom.js";
import { counted, duration, number } from "../format.js";

const TICKS = [
  1,
  10,
  100,
  1000,
  3000,
  10_000,
  30_000,
  MINUTE,
  3 * MINUTE,
  10 * MINUTE,
  HOUR,
  6 * HOUR,
  DAY,
  7 * DAY,
  30 * DAY,
  365 * DAY,
  3650 * DAY,
];
// As a share of the width, so that labels fit on a phone.
const TICK_SPACE = 0.14;

/** The joiner has four buckets to each doubling, and reports each by its largest gap. @param {number} ms */
function bucketOf(ms) {
  const width = 2 ** Math.max(0, Math.floor(Math.log2(Math.max(1, ms))) - 2);
  const from = Math.floor(Math.max(1, ms) / width) * width;
  return { from, to: from + width };
}

/**
 * @param {{ max: number, count: number }[]} gaps
 * @param {{ before: number, after: number, label: string, matched: number } | undefined} window
 */
export function gapHistogram(gaps, window) {
  // A bucket may begin inside the window, but its misses do not, unless the window has been widened since.
  const edge = window ? Math.min(window.before, window.after) : 0;
  const buckets = gaps.map((gap) => {
    const { from, to } = bucketOf(gap.max);
    return { ...gap, from: gap.max > edge ? Math.max(from, edge) : from, to };
  });
  const reaches = window ? [...new Set([window.before, window.after])].filter((reach) => reach > 0) : [];
  const least = Math.min(...reaches, ...buckets.map((bucket) => bucket.from));
  const most = 1.3 * Math.max(...reaches, ...buckets.map((bucket) => bucket.to));
  // The window gets about a quarter of the width, however far the gaps reach.
  const start = least / Math.max(2, (most / least) ** (window ? 0.3 : 0.05));
  /** @param {number} ms */
  const share = (ms) => Math.log(ms / start) / Math.log(most / start);
  const tallest = Math.max(...buckets.map((bucket) => bucket.count));

  const plot = element("div", "gaps", element("span", "tallest", number(tallest)));
  for (const reach of reaches) plot.append(place(element("div", "window"), { width: share(reach) }));
  if (window) plot.append(element("span", "window-label", `${window.label}: ${number(window.matched)} matched`));
  for (const { from, to, max, count } of buckets) {
    const bar = place(element("div", "bar"), {
      left: share(from),
      width: share(to) - share(from),
      height: count / tallest,
    });
    bar.title = `${number(count)} with a gap of up to ${duration(max)}`;
    plot.append(bar);
  }
  let last = -1;
  for (const tick of TICKS.filter((tick) => share(tick) > 0.04 && share(tick) < 0.96)) {
    if (share(tick) - last < TICK_SPACE) continue;
    last = share(tick);
    plot.append(place(element("span", "tick", duration(tick)), { left: last }));
  }

  const total = buckets.reduce((sum, bucket) => sum + bucket.count, 0);
  const missed = window
    ? `${counted(total, "recent pair")} missed the window`
    : `${counted(total, "recent event")} came before their row`;
  const caption = `${missed}, by gaps of up to ${duration(Math.max(...gaps.map((gap) => gap.max)))}`;
  Object.assign(plot, { role: "img", ariaLabel: `Histogram: ${caption}` });
  return element("figure", "", element("figcaption", "", caption), plot);
}

/** @param {HTMLElement} node @param {Record<string, number>} shares of the parent, by CSS property */
function place(node, shares) {
  for (const [property, share] of Object.entries(shares))
    node.style.setProperty(property, `${(100 * share).toFixed(2)}%`);
  return node;
}
