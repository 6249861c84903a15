// A job's books over time, as rates, since the page was opened.

import { Chart } from "../charts/chart.js";
import { lines } from "../charts/options.js";
import { rateBetween } from "../data/jobs.js";
import { byId, element, setChildren } from "../dom.js";
import { compact, time } from "../format.js";

/** @import { Sample } from "../data/jobs.js" */

/** @type {Record<string, string>} */
const COLORS = {
  read: "muted",
  counted: "line-0",
  results: "line-0",
  duplicate: "edge",
  filtered: "line-2",
  "set aside": "bad",
};

export class Trend {
  #chart = new Chart(byId("trend"), { read: (index) => this.#read(index) });
  /** @type {Sample[]} */
  #samples = [];
  /** @type {string[]} */
  #names = [];
  #utc = false;

  /** @param {Sample[]} samples @param {boolean} utc */
  draw(samples, utc) {
    if (samples === this.#samples && utc === this.#utc) return;
    [this.#samples, this.#utc, this.#names] = [samples, utc, Object.keys(samples[0]?.counts ?? {})];
    const times = samples.slice(1).map(({ at }) => at);
    const columns = this.#names.map((name) => times.map((_, i) => this.#rate(i, name) ?? null));
    byId("trend-placeholder").hidden = times.length > 0;
    byId("trend-legend").hidden = times.length === 0;
    this.#chart.show(
      times.length > 0
        ? lines(
            times,
            columns,
            this.#names.map((name) => COLORS[name] ?? "muted"),
            utc,
          )
        : undefined,
    );
  }

  /** @param {number} index @param {string} name */
  #rate(index, name) {
    const [from, to] = this.#samples.slice(index, index + 2);
    return from && to && rateBetween(from, to, name);
  }

  #read(index = this.#samples.length - 2) {
    const keys = this.#names.map((name) => {
      const key = element("span", "key", `${name} ${compact(this.#rate(index, name) ?? 0)}/s`);
      key.style.setProperty("--key", `var(--${COLORS[name]})`);
      return key;
    });
    setChildren(
      byId("trend-legend"),
      element("span", "muted", time(this.#samples[index + 1]?.at ?? 0, "secondAlone", this.#utc)),
      ...keys,
    );
  }
}
