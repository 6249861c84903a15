// Places topics and jobs in columns, so that records flow from left to right.

/** @import { Job } from "../data/jobs.js" */

/**
 * @typedef {object} Node
 * @property {string} name
 * @property {Job} [job] Unset for a topic.
 * @property {Node[]} from
 * @property {Node[]} to
 * @property {number} column Topics have the even ones.
 * @property {number} row
 */

/** @param {Job[]} jobs @returns {Node[]} */
export function layOut(jobs) {
  let top = 0;
  return partsOf(connect(jobs)).flatMap((part) => {
    placeInColumns(part);
    top = placeInRows(part, top);
    return part;
  });
}

/** @param {Job[]} jobs */
function connect(jobs) {
  /** @param {string} name @param {Job} [job] @returns {Node} */
  const node = (name, job) => ({ name, job, from: [], to: [], column: job ? 1 : 0, row: 0 });
  /** @type {Map<string, Node>} */
  const topics = new Map();
  /** @param {string} name */
  const topic = (name) => topics.get(name) ?? /** @type {Node} */ (topics.set(name, node(name)).get(name));
  return jobs.map((job) => {
    const own = node(job.title, job);
    [own.from, own.to] = [[...new Set(job.input_topics)].map(topic), job.output_topics.map(topic)];
    for (const input of own.from) input.to.push(own);
    for (const output of own.to) output.from.push(own);
    return own;
  });
}

/** Returns the sets of nodes that hang together. @param {Node[]} nodes */
function partsOf(nodes) {
  /** @type {Set<Node>[]} */
  const parts = [];
  for (const first of nodes) {
    if (parts.some((part) => part.has(first))) continue;
    const part = new Set([first]);
    for (const node of part) for (const next of [...node.from, ...node.to]) part.add(next);
    parts.push(part);
  }
  return parts.map((part) => [...part]);
}

/** @param {Node[]} part */
function placeInColumns(part) {
  /** @type {Set<Node>} */
  const seen = new Set(); // jobs of different processes can form a cycle
  /** @param {Node} node @returns {number} */
  const place = (node) => {
    if (!seen.has(node)) {
      seen.add(node);
      node.column = Math.max(node.column, ...node.from.map((before) => place(before) + 1));
    }
    return node.column;
  };
  for (const node of part) place(node);
  for (const source of part.filter((node) => !node.job && node.from.length === 0)) {
    source.column = Math.min(...source.to.map((reader) => reader.column)) - 1;
  }
}

/** Puts each node level with those that feed it, as far as there is room. Returns the next free row. @param {Node[]} part @param {number} top */
function placeInRows(part, top) {
  /** @param {Node} node */
  const level = ({ from, column }) => {
    const rows = from.filter((before) => before.column < column).map(({ row }) => row);
    return rows.length > 0 ? rows.reduce((sum, row) => sum + row) / rows.length : undefined;
  };
  for (const column of [...new Set(part.map((node) => node.column))].sort((a, b) => a - b)) {
    let free = top;
    const nodes = part.filter((node) => node.column === column);
    for (const node of nodes.sort((a, b) => (level(a) ?? Number.MAX_VALUE) - (level(b) ?? Number.MAX_VALUE))) {
      node.row = Math.max(free, level(node) ?? free);
      free = node.row + 1;
    }
  }
  return Math.max(...part.map(({ row }) => row)) + 1;
}
