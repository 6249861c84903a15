// Each join: what became of its sides' records, and why some found no partner.

import { readDuration } from "../data/messages.js";
import { element, prose, table } from "../dom.js";
import { bytes, counted, duration, number } from "../format.js";
import { gapHistogram } from "./histogram.js";

/** @type {Api.JoinFigure[]} */
const FIGURES = ["read", "matched", "waiting", "expired", "applied", "skipped", "set_aside", "late"];

/** @param {Api.Join} join */
export function joinCard(join) {
  const [before, after] = [readDuration(join.before), readDuration(join.after)];
  const window =
    before === after ? `window ${duration(after)}` : `${duration(before)} before, ${duration(after)} after`;
  const isWindowed = join.kind === "stream-stream";
  const facts = [
    `${join.kind}, ${join.type}`,
    isWindowed && `${window}, grace ${duration(readDuration(join.grace))}`,
    counted(join.results, "result"),
    `${counted(join.state_records, "record")} held, ${bytes(join.state_bytes)}`,
  ];
  const rows = FIGURES.filter(
    (figure) => figure === "read" || Number(join.left[figure]) + Number(join.right[figure]) > 0,
  ).map((figure) => [figure.replace("_", " "), number(join.left[figure]), number(join.right[figure])]);
  const gaps = join.near_misses.map((bucket) => ({ max: readDuration(bucket.max_gap), count: Number(bucket.count) }));
  return element(
    "article",
    "join",
    element("header", "", element("h3", "", join.name), element("p", "muted", facts.filter(Boolean).join(" · "))),
    table(["Records", `#${join.left.topic}`, `#${join.right.topic}`], rows),
    gaps.length > 0
      ? gapHistogram(
          gaps,
          isWindowed ? { before, after, label: window, matched: Number(join.left.matched) } : undefined,
        )
      : prose("placeholder", "No near misses of late."),
    ...join.findings.map((finding) => prose("notice", finding)),
  );
}
