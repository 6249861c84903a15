// Keeps the fleet and the status current, and connects again when the connection is lost.

import { get, now, pages, Refusal, watch } from "./api.js";
import { HOUR } from "./calendar.js";
import { Fleet } from "./fleet.js";
import { readDuration, readSummary } from "./messages.js";

/** @import { Summary } from "./messages.js" */

const STATUS_INTERVAL_MS = 3000;
// The gateway waits 5 s for a silent service, and then still answers.
const STATUS_PATIENCE_MS = 12_000;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 5000;

/**
 * @typedef {object} Listener
 * @property {() => void} changed
 * @property {(summary: Summary) => void} updated
 * @property {() => void} polled
 */

export class Feed {
  fleet = new Fleet();
  /** Whether the fleet has both the current devices and those of the history, or cannot get them. */
  isWhole = false;
  /** @type {Api.Service[] | undefined} */
  services;
  /** The size of a window. */
  window = HOUR;
  isLive = false;
  /** @type {unknown} Why it is not live, if that is known. */
  failure;
  /** When it was last known to be live. @type {number | undefined} */
  liveAt;
  #session = new AbortController();
  #watch = new AbortController();
  #listener;

  /** @param {Listener} listener */
  constructor(listener) {
    this.#listener = listener;
  }

  get needsToken() {
    return this.failure instanceof Refusal && this.failure.needsToken;
  }

  /** A watch can stay open though nothing is being counted. */
  get isStalled() {
    return this.services?.some((service) => service.name === "perekap" && service.serving) === false;
  }

  start() {
    this.stop();
    this.#session = new AbortController();
    this.failure = undefined;
    this.#run(this.#session.signal);
  }

  stop() {
    this.#session.abort();
    this.#watch.abort();
    this.isLive = false;
  }

  /** @param {AbortSignal} session */
  async #run(session) {
    await this.#poll(session); // the window's size comes first, and a missing token is refused only once
    this.#keepWatching(session);
    while (await pause(STATUS_INTERVAL_MS, session)) await this.#poll(session);
  }

  /** A cut cable ends no stream, so the status is also the heartbeat. @param {AbortSignal} session */
  async #poll(session) {
    try {
      const { services } = await get("status", {}, AbortSignal.any([session, AbortSignal.timeout(STATUS_PATIENCE_MS)]));
      const size = services.find((service) => service.window)?.window;
      this.services = services;
      if (size) this.window = readDuration(size);
      if (this.isLive && !this.isStalled) this.liveAt = now();
      this.#listener.polled();
      this.#listener.changed();
    } catch (error) {
      if (session.aborted) return;
      this.#watch.abort(error);
      this.#fail(error);
    }
  }

  /** @param {unknown} error */
  #fail(error) {
    this.isLive = false;
    this.failure = error;
    if (this.needsToken) this.stop();
    this.#listener.changed();
  }

  /** @param {AbortSignal} session */
  async #keepWatching(session) {
    for (let wait = FIRST_PAUSE_MS; !session.aborted; wait = Math.min(2 * wait, LONGEST_PAUSE_MS)) {
      const attempt = new AbortController();
      this.#watch = attempt;
      try {
        await this.#follow(attempt.signal);
      } catch (error) {
        if (session.aborted) return;
        if (this.isLive) wait = FIRST_PAUSE_MS;
        this.#fail(error);
        if (error instanceof Refusal && !this.isWhole) this.#complete(this.fleet, session);
      }
      attempt.abort();
      await pause(wait, session);
    }
  }

  /** Each watch fills a new fleet: rekap may have been started again on other data. @param {AbortSignal} signal */
  async #follow(signal) {
    const fleet = new Fleet();
    fleet.silentAfter = this.fleet.silentAfter;
    for await (const { summaries, live } of watch(signal)) {
      for (const summary of summaries.map(readSummary)) {
        fleet.update(summary, now());
        if (live) this.#listener.updated(summary);
      }
      if (live && this.fleet !== fleet) {
        this.fleet = fleet;
        this.isWhole = false;
        this.isLive = true;
        this.liveAt = now();
        this.failure = undefined;
        this.#complete(fleet, signal);
      }
      this.#listener.changed();
    }
  }

  /** A part whose service is down is tried again, and holds up nothing. @param {Fleet} fleet @param {AbortSignal} signal */
  async #complete(fleet, signal) {
    let parts = [addHistory, addSilences];
    do {
      const failures = await Promise.all(parts.map((part) => part(fleet, signal).catch((error) => error)));
      if (signal.aborted || fleet !== this.fleet) return;
      this.isWhole = true;
      this.#listener.changed();
      parts = parts.filter((_, i) => failures[i] && !failures[i].isAbsent);
    } while (parts.length > 0 && (await pause(LONGEST_PAUSE_MS, signal)));
  }
}

/** @param {Fleet} fleet @param {AbortSignal} signal */
async function addHistory(fleet, signal) {
  for await (const { devices } of pages("devices", {}, signal)) {
    for (const device of devices) fleet.note(device.device_id, Date.parse(device.last_window_start));
  }
}

/**
 * Only the server knows when it heard a device that dates its events in the future.
 * @param {Fleet} fleet @param {AbortSignal} signal
 */
async function addSilences(fleet, signal) {
  const before = new Map(fleet.all().map((device) => [device.id, device.latest]));
  for await (const page of pages("devices/silent", {}, signal)) {
    fleet.silentAfter = readDuration(page.silent_for);
    for (const silent of page.devices) {
      const device = fleet.get(silent.device_id);
      if (device && device.latest === before.get(device.id)) device.heard = Date.parse(silent.last_heard_time);
    }
  }
}

/** Resolves to whether to go on. @param {number} ms @param {AbortSignal} signal @returns {Promise<boolean>} */
function pause(ms, signal) {
  return new Promise((resolve) => setTimeout(() => resolve(!signal.aborted), ms));
}
