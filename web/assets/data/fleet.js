// Every device with its latest summary, and the choice of some for the list.

import { MINUTE } from "./calendar.js";

/** @import { Summary } from "./messages.js" */

/**
 * @typedef {object} Device
 * @property {string} id
 * @property {number} lastWindow
 * @property {Summary} [latest] Unset for a device that only the history knows.
 * @property {number} [aheadAt] The time of its furthest reading in the future.
 * @property {number} heard When it was last heard, as ListSilentDevices means it.
 */

// A clock that is less ahead than this is not worth a mark.
const TOLERATED_LEAD_MS = 5 * MINUTE;

/** @param {number} time @param {number} now */
const isAhead = (time, now) => time - now > TOLERATED_LEAD_MS;

/** @param {Summary} summary */
const timeOf = (summary) => summary.lastEvent ?? summary.start;

/** How far in the future a device has dated a reading, if that is worth a mark. @param {Device} device @param {number} now */
export function leadOf({ aheadAt = 0, lastWindow }, now) {
  const furthest = Math.max(aheadAt, lastWindow);
  return isAhead(furthest, now) ? furthest - now : undefined;
}

const byName = new Intl.Collator(undefined, { numeric: true });

/** @type {Record<string, (device: Device) => number>} Lower ranks come first. */
const RANKS = {
  warmest: (device) => -(device.latest?.mean ?? -Number.MAX_VALUE),
  coldest: (device) => device.latest?.mean ?? Number.MAX_VALUE,
  quietest: (device) => device.heard,
};

export class Fleet {
  /** @type {Map<string, Device>} */
  #devices = new Map();
  /** @type {Device[]} */
  #sorted = [];
  #sortedSize = 0;
  /** The server's --silent-after, once it is known. */
  silentAfter = Number.POSITIVE_INFINITY;

  get size() {
    return this.#devices.size;
  }

  /** @param {string} id */
  get(id) {
    return this.#devices.get(id);
  }

  /** Adds a device of the history, unless it is known. @param {string} id @param {number} lastWindow */
  note(id, lastWindow) {
    const device = this.#devices.get(id) ?? { id, lastWindow, heard: lastWindow };
    if (!this.#devices.has(id)) this.#sorted.push(device);
    this.#devices.set(id, device);
    device.lastWindow = Math.max(device.lastWindow, lastWindow);
    return device;
  }

  /** Neither an earlier window nor one in the future replaces the current one. @param {Summary} summary @param {number} now */
  update(summary, now) {
    const device = this.note(summary.device, summary.start);
    const heard = Math.min(summary.lastEvent ?? now, now);
    device.heard = device.latest ? Math.max(device.heard, heard) : heard;
    const [latest = summary, ahead] = [device.latest, isAhead(timeOf(summary), now)];
    if (ahead) device.aheadAt = Math.max(device.aheadAt ?? 0, timeOf(summary));
    const isNewer = ahead === isAhead(timeOf(latest), now) ? summary.start >= latest.start : !ahead;
    if (isNewer || summary.start === latest.start) device.latest = summary;
  }

  /** @param {Device} device @param {number} now */
  isSilent(device, now) {
    return now - device.heard > this.silentAfter;
  }

  /** Sorting by name is slow, so it is done only when devices are new. @returns {readonly Device[]} */
  all() {
    if (this.#sortedSize !== this.size) this.#sorted.sort((a, b) => byName.compare(a.id, b.id));
    this.#sortedSize = this.size;
    return this.#sorted;
  }

  /** @param {{ search: string, onlySilent: boolean, order: string }} choice @param {number} now */
  choose({ search, onlySilent, order }, now) {
    const text = search.trim().toLowerCase();
    const chosen = this.all().filter(
      (device) => (!onlySilent || this.isSilent(device, now)) && (!text || device.id.toLowerCase().includes(text)),
    );
    const rank = Object.hasOwn(RANKS, order) ? RANKS[order] : undefined;
    return rank ? chosen.sort((a, b) => rank(a) - rank(b)) : chosen;
  }
}
