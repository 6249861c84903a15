// Loads what a card shows: at once when the choice changes, and at a pace when only the data may have.

import { explain } from "./api.js";

const TIMEOUT_MS = 60_000;
const RELOAD_INTERVAL_MS = 2000;
// A slow query is repeated less often.
const REST_FOR_EACH_MS_OF_LOADING = 10;

/** @template Value */
export class Loader {
  /** @type {Value | undefined} */
  value;
  problem = "";
  #choice = "";
  #version = "";
  #restUntil = 0;
  /** @type {AbortController | undefined} */
  #loading;
  #loaded;

  /** @param {() => void} loaded */
  constructor(loaded) {
    this.#loaded = loaded;
  }

  get isLoading() {
    return this.#loading !== undefined;
  }

  /** @param {unknown} choice @param {unknown} version changes with the data @param {(signal: AbortSignal) => Promise<Value>} read */
  async want(choice, version, read) {
    const [newChoice, newVersion] = [JSON.stringify(choice), JSON.stringify(version)];
    const isNew = newChoice !== this.#choice;
    const isStale = newVersion !== this.#version || this.problem !== "";
    if (!isNew && (!isStale || this.#loading || performance.now() < this.#restUntil)) return;
    this.#loading?.abort();
    const [loading, started] = [new AbortController(), performance.now()];
    [this.#loading, this.#choice, this.#version] = [loading, newChoice, newVersion];
    const outcome = await read(AbortSignal.any([loading.signal, AbortSignal.timeout(TIMEOUT_MS)])).then(
      (value) => ({ value, problem: "" }),
      (error) => ({ value: undefined, problem: explain(error) }),
    );
    if (loading.signal.aborted) return;
    const rest = Math.max(RELOAD_INTERVAL_MS, REST_FOR_EACH_MS_OF_LOADING * (performance.now() - started));
    [this.value, this.problem, this.#loading, this.#restUntil] = [
      outcome.value,
      outcome.problem,
      undefined,
      performance.now() + rest,
    ];
    this.#loaded();
  }
}
