// Reads the rows of a declared summary.

import { get, now, pages } from "./api.js";
import { writeTime } from "./messages.js";
import { presetRange } from "./range.js";

/** @import { Query } from "./api.js" */
/** @import { Range } from "./range.js" */

/** @typedef {(string | null)[]} Group The values of the group fields. */
/** @typedef {{ start: number, text: string | null }} Point */

export const MAX_POINTS = 5000;
export const MAX_DOWNLOADED = 200_000;

/** @param {Api.Job} job @param {"GROUP" | "WINDOW" | "MEASURE"} role */
export const fieldsOf = (job, role) => job.fields.filter((field) => field.role === `FIELD_ROLE_${role}`);

/** @param {Api.Job} job @param {Api.Row} row @returns {Group} */
export const groupOf = (job, { values }) => fieldsOf(job, "GROUP").map(({ name }) => values[name] ?? null);

/** A text from the URL may be anything. @param {Api.Job} job @param {string} text @returns {Group | undefined} */
export function readGroup(job, text) {
  try {
    const group = JSON.parse(text);
    const fits = group.length === fieldsOf(job, "GROUP").length && Array.isArray(group);
    return fits && group.every((value) => value === null || typeof value === "string") ? group : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Api.Row} row */
const startOf = ({ values }) => Date.parse(values.window_start ?? "");

/**
 * Returns the query for a choice. A preset ends with the newest row.
 * @param {Api.Job} job @param {{ where: string[], preset: string, range?: Range }} choice @param {AbortSignal} signal
 * @returns {Promise<Query>}
 */
export async function select(job, { where, preset, range }, signal) {
  const query = { name: job.name, where };
  if (fieldsOf(job, "WINDOW").length === 0) return query;
  if (!range && preset) {
    const [newest] = (await get("rows", { ...query, newest_first: "true", page_size: 1 }, signal)).rows;
    const end = newest && Math.max(Date.parse(newest.values.window_end ?? ""), startOf(newest) + 1);
    if (end) range = presetRange(preset, { from: 0, to: end }, now(), end - startOf(newest));
  }
  return range ? { ...query, start_time: writeTime(range.from), end_time: writeTime(range.to) } : query;
}

/** @param {Query} query @param {{ sort: string, measure: string }} order @param {AbortSignal} signal */
export function readPage(query, { sort, measure }, signal) {
  if (sort === "highest" || sort === "lowest")
    return get("rows/rank", { ...query, by: measure, lowest_first: String(sort === "lowest") }, signal);
  return get("rows", { ...query, newest_first: String(sort === "") }, signal);
}

/**
 * Returns a group's newest points, oldest first.
 * @param {Api.Job} job @param {Query} query @param {Group} group @param {string} measure @param {AbortSignal} signal
 * @returns {Promise<{ points: Point[], isCut: boolean }>}
 */
export async function readLine(job, query, group, measure, signal) {
  const names = fieldsOf(job, "GROUP").map(({ name }) => name);
  const where = names.flatMap((name, i) => (group[i] === null ? [] : `${name}=${group[i]}`));
  const own = { ...query, where, null_fields: names.filter((_, i) => group[i] === null) };
  const page = await get("rows", { ...own, newest_first: "true", page_size: MAX_POINTS }, signal);
  const points = page.rows.map((row) => ({ start: startOf(row), text: row.values[measure] ?? null }));
  return { points: points.reverse(), isCut: page.next_page_token !== "" };
}

/** Resolves to nothing if there are over MAX_DOWNLOADED. @param {Query} query @param {AbortSignal} signal */
export async function readAll(query, signal) {
  const rows = [];
  for await (const page of pages("rows", query, signal)) {
    if (rows.push(...page.rows) > MAX_DOWNLOADED) return undefined;
  }
  return rows;
}
