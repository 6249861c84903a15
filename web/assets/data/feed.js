// Keeps the fleet and the status current, and connects again when the connection is lost.

import { get, now, pages, Refusal, watch } from "./api.js";
import { HOUR } from "./calendar.js";
import { Fleet } from "./fleet.js";
import { mergeJobs } from "./jobs.js";
import { readDuration, readSummary } from "./messages.js";

/** @import { Job } from "./jobs.js" */
/** @import { Summary } from "./messages.js" */

const STATUS_INTERVAL_MS = 3000;
// The gateway waits 5 s for a silent service, and then still answers.
const STATUS_PATIENCE_MS = 12_000;
// A live watch has a heartbeat every 5 s, and is then complete up to about 10 s ago.
const HEARTBEAT_TIMEOUT_MS = 15_000;
const HELD_UP_AFTER_MS = 30_000;
const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 5000;

/**
 * @typedef {object} Listener
 * @property {() => void} changed
 * @property {(summary: Summary) => void} updated
 */

export class Feed {
  fleet = new Fleet();
  /** Whether the fleet has both the current devices and those of the history, or cannot get them. */
  isWhole = false;
  /** @type {Api.Service[] | undefined} */
  services;
  /** @type {Job[]} */
  jobs = [];
  /** The size of a window. */
  window = HOUR;
  isLive = false;
  /** @type {unknown} Why it is not live, if that is known. */
  failure;
  /** The fleet has every event up to this time. @type {number | undefined} */
  completeAt;
  /** When that last moved, by the viewer's clock. */
  #advancedAt = 0;
  #resumeToken = "";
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

  /** Whether only declared jobs run, so that there are no devices to watch. */
  get lacksSensors() {
    return this.hasDeclaredJobs && this.jobs.every((job) => job.name !== "");
  }

  get hasDeclaredJobs() {
    return this.jobs.some((job) => job.name !== "");
  }

  /** A watch can stay open though nothing is being counted. */
  get isStalled() {
    const instances = this.services?.filter((service) => service.name === "perekap");
    if (this.lacksSensors && instances?.length === 0) return false;
    return instances?.some((service) => service.serving) === false;
  }

  /** A watch can also stay open while its updates wait, as in a backlog. */
  get isHeldUp() {
    return performance.now() - this.#advancedAt > HELD_UP_AFTER_MS;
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
    this.#resumeToken = ""; // after a long pause, the latest values come sooner than all that was missed
  }

  /** @param {AbortSignal} session */
  async #run(session) {
    await this.#poll(session); // the window's size comes first, and a missing token is refused only once
    this.#keepWatching(session);
    while (await pause(STATUS_INTERVAL_MS, session)) await this.#poll(session);
  }

  /** @param {AbortSignal} session */
  async #poll(session) {
    try {
      const { services } = await get("status", {}, AbortSignal.any([session, AbortSignal.timeout(STATUS_PATIENCE_MS)]));
      const size = services.find((service) => service.window)?.window;
      [this.services, this.jobs] = [services, mergeJobs(services, this.jobs, now())];
      if (this.lacksSensors) [this.isLive, this.failure, this.#advancedAt] = [true, undefined, performance.now()];
      if (size) this.window = readDuration(size);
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
        if (!this.lacksSensors) await this.#follow(attempt, session);
      } catch (error) {
        if (session.aborted) return;
        if (this.isLive) wait = FIRST_PAUSE_MS;
        if (error instanceof Refusal && error.reason === "RESUME_TOKEN_EXPIRED") {
          this.#resumeToken = "";
          continue;
        }
        this.#fail(error);
        if (error instanceof Refusal && !this.isWhole) this.#complete(this.fleet, session);
      }
      attempt.abort();
      await pause(wait, session);
    }
  }

  /**
   * A watch that does not resume fills a new fleet: rekap may have been started again on other data.
   * @param {AbortController} attempt @param {AbortSignal} session
   */
  async #follow(attempt, session) {
    const resumes = this.#resumeToken !== "";
    const fleet = resumes ? this.fleet : new Fleet();
    fleet.silentAfter = this.fleet.silentAfter;
    let silence;
    for await (const response of watch(this.#resumeToken, attempt.signal)) {
      for (const summary of response.summaries.map(readSummary)) {
        if (summary.count === 0) {
          this.#resumeToken = ""; // only the server knows what is left of a device whose window was removed
          clearTimeout(silence);
          return;
        }
        fleet.update(summary, now());
        if (response.live || resumes) this.#listener.updated(summary);
      }
      if (response.live || resumes) this.#resumeToken = response.resume_token;
      if (response.live) {
        this.#noteLive(fleet, response.complete_time, session);
        clearTimeout(silence); // a cut cable ends no stream
        silence = setTimeout(() => attempt.abort(new Error("the watch has had no heartbeat")), HEARTBEAT_TIMEOUT_MS);
      }
      this.#listener.changed();
    }
  }

  /** @param {Fleet} fleet @param {Api.WatchResponse["complete_time"]} completeTime @param {AbortSignal} session */
  #noteLive(fleet, completeTime, session) {
    const completeAt = completeTime ? Date.parse(completeTime) : (this.completeAt ?? now());
    if (!this.isLive || completeAt !== this.completeAt) this.#advancedAt = performance.now();
    [this.completeAt, this.isLive, this.failure] = [completeAt, true, undefined];
    if (this.fleet === fleet) return;
    [this.fleet, this.isWhole] = [fleet, false];
    this.#complete(fleet, session);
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
