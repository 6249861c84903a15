// Draws topics and jobs as a graph, with each job's rate, lag and state.

import { link, toJob } from "../address.js";
import { lagOf, rateOf, stateOf } from "../data/jobs.js";
import { badge, element } from "../dom.js";
import { age, compact } from "../format.js";
import { layOut } from "./layout.js";

/** @import { Job } from "../data/jobs.js" */
/** @import { Node } from "./layout.js" */

// In pixels.
const [TOPIC_WIDTH, JOB_WIDTH, GAP, ROW_HEIGHT] = [152, 196, 32, 92];
const SVG = "http://www.w3.org/2000/svg";

/** @param {Node} node */
function boxOf({ column, row, job }) {
  const left = Math.ceil(column / 2) * (TOPIC_WIDTH + GAP) + Math.floor(column / 2) * (JOB_WIDTH + GAP);
  const width = job ? JOB_WIDTH : TOPIC_WIDTH;
  return { left, width, right: left + width, middle: (row + 0.5) * ROW_HEIGHT };
}

/** @param {Job[]} jobs @param {number} now */
export function graph(jobs, now) {
  const nodes = layOut(jobs);
  const edges = document.createElementNS(SVG, "svg");
  edges.ariaHidden = "true";
  edges.append(...nodes.flatMap((from) => from.to.map((to) => edge(from, to, now))));
  const whole = element(
    "div",
    "graph",
    edges,
    ...nodes.map((node) => place(node.job ? jobNode(node.job, now) : topicNode(node.name), node)),
  );
  whole.style.width = `${Math.max(0, ...nodes.map((node) => boxOf(node).right))}px`;
  whole.style.height = `${ROW_HEIGHT * Math.max(0, ...nodes.map(({ row }) => row + 1))}px`;
  return element("div", "scroller", whole);
}

/** @param {HTMLElement} shape @param {Node} node */
function place(shape, node) {
  const { left, width, middle } = boxOf(node);
  Object.assign(shape.style, { left: `${left}px`, top: `${middle}px`, width: `${width}px` });
  return shape;
}

/** @param {Node} from @param {Node} to @param {number} now */
function edge(from, to, now) {
  const [{ right, middle: y }, { left, middle: toY }] = [boxOf(from), boxOf(to)];
  const path = document.createElementNS(SVG, "path");
  const curve = `M${right} ${y}H${Math.max(right, left - GAP)}C${left - GAP / 2} ${y} ${left - GAP * 0.75} ${toY} ${left - 6} ${toY}h5`;
  path.setAttribute("d", `${curve}m-4 -4l4 4l-4 4`);
  if (to.job && ["Behind", "Waiting", "Failed"].includes(stateOf(to.job, now).word))
    path.classList.add(stateOf(to.job, now).tone);
  return path;
}

/** @param {string} name */
const topicNode = (name) => Object.assign(element("span", "topic", name), { title: `The topic ${name}` });

/** @param {Job} job @param {number} now */
function jobNode(job, now) {
  const { tone, word } = stateOf(job, now);
  const [rate, lag] = [rateOf(job), lagOf(job.inputs, now)];
  const figures = [
    rate !== undefined && `${compact(rate)}/s`,
    job.inputs.length > 0 && `lag ${compact(lag.offsets)}${(lag.ms ?? 0) >= 1000 ? `, ${age(lag.ms ?? 0)}` : ""}`,
    Number(job.set_aside_count) > 0 && `${compact(Number(job.set_aside_count))} set aside`,
  ];
  const head = element("small", "kind", job.kind, tone !== "good" && badge(tone, word));
  const shape = link(
    toJob(job.title),
    `job is-${tone}`,
    head,
    element("strong", "", job.title),
    element("small", "", figures.filter(Boolean).join(" · ") || "–"),
  );
  return Object.assign(shape, { title: job.problem || job.title });
}
