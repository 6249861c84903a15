// Reads the summaries for a chart.

import { get, now, pages, Refusal } from "./api.js";
import { startOf, zoneName } from "./calendar.js";
import { readSummary, writeTime } from "./messages.js";
import { MAX_SUMMARIES, plan, presetRange, resolution } from "./range.js";

/** @import { Fleet } from "./fleet.js" */
/** @import { Summary } from "./messages.js" */
/** @import { Plan, Range } from "./range.js" */

/**
 * @typedef {object} Choice
 * @property {string[]} devices
 * @property {string} preset
 * @property {Range} [range] It overrides the preset.
 * @property {string} every
 * @property {boolean} utc
 * @property {number} window
 */

/**
 * @typedef {object} History
 * @property {Plan} plan
 * @property {Map<string, Summary[]>} summaries by device, in the order of the choice, each sorted by time
 * @property {string} note how the plan differs from the choice
 */

export class TooManySummaries extends Error {}

/**
 * Resolves to nothing if the devices have no summaries at all.
 * @param {Choice} choice @param {Fleet} fleet @param {AbortSignal} signal
 * @returns {Promise<History | undefined>}
 */
export async function readHistory(choice, fleet, signal) {
  const { devices, utc, window } = choice;
  const range = choice.range ?? (await rangeWithData(choice, fleet, signal));
  if (!range) return undefined;
  const every = resolution(choice.every, range, window);
  /** @param {Plan} chosen @param {string} note */
  const read = async (chosen, note) => ({
    plan: chosen,
    note,
    summaries: await readSummaries(devices, chosen, signal),
  });
  /** @param {() => Promise<History>} instead @returns {(error: unknown) => Promise<History>} */
  const ifCut = (instead) => (error) =>
    error instanceof Refusal && error.reason === "ZONE_CUTS_WINDOWS" ? instead() : Promise.reject(error);
  const cut = `Midnight in ${zoneName(utc)} falls inside a window`;
  return read(plan(range, every, utc, window), "")
    .catch(ifCut(() => read(plan(range, every, true, window), `${cut}, so these ${every}s are those of UTC.`)))
    .catch(ifCut(() => read(plan(range, "window", utc, window), `${cut}, so windows are not rolled up.`)));
}

/** @param {Choice} choice @param {Fleet} fleet @param {AbortSignal} signal */
async function rangeWithData({ devices, preset, window }, fleet, signal) {
  const { summaries } = await get("summaries", { device_ids: devices, page_size: 1 }, signal);
  const starts = [
    ...summaries.map((first) => readSummary(first).start),
    ...devices.flatMap((id) => fleet.get(id)?.lastWindow ?? []),
  ];
  if (starts.length === 0) return undefined;
  return presetRange(preset, { from: Math.min(...starts), to: Math.max(...starts) + window }, now(), window);
}

/** @param {string[]} devices @param {Plan} plan @param {AbortSignal} signal */
async function readSummaries(devices, { from, to, every, utc }, signal) {
  const query = {
    device_ids: devices,
    start_time: writeTime(from),
    end_time: writeTime(to),
    ...(every !== "window" && { every: `PERIOD_${every.toUpperCase()}`, time_zone: zoneName(utc) }),
  };
  /** @type {History["summaries"]} */
  const summaries = new Map(devices.map((id) => [id, []]));
  let total = 0;
  for await (const page of pages("summaries", query, signal)) {
    total += page.summaries.length;
    if (total > MAX_SUMMARIES) throw new TooManySummaries();
    for (const message of page.summaries) summaries.get(message.device_id)?.push(readSummary(message));
  }
  return summaries;
}

/**
 * Puts a live update at the end of its device's line, if that is all that it changes.
 * @param {History} history @param {Summary} update
 * @returns {boolean} whether the history now has it
 */
export function append({ plan, summaries }, update) {
  const line = summaries.get(update.device) ?? [];
  const last = line.at(-1);
  if (plan.every !== "window" || update.start < (last?.start ?? plan.from) || update.start >= plan.to) return false;
  if (last?.start !== update.start) line.push(update);
  else if (update.count >= last.count) line[line.length - 1] = update;
  return true;
}

/**
 * Whether the sink has yet to write a window that perekap has.
 * @param {History} history @param {Summary} latest
 */
export function lacks({ plan, summaries }, latest) {
  if (latest.start < plan.from || latest.start >= plan.to) return false;
  const last = summaries.get(latest.device)?.at(-1);
  if (!last) return true;
  return last.start < (plan.every === "window" ? latest.start : startOf(latest.start, plan.every, plan.utc));
}
