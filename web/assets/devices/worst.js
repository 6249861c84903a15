// The worst devices in the chart's range.

import { bind, choose, chosen, link } from "../address.js";
import { get } from "../data/api.js";
import { Loader } from "../data/loader.js";
import { readDuration, readSummary, writeTime } from "../data/messages.js";
import { byId, element, prose, setChildren, table } from "../dom.js";
import { duration, number, temperature } from "../format.js";

/** @import { Range } from "../data/range.js" */

export class WorstPanel {
  #by = bind(byId("worst-by", HTMLSelectElement), "worst");
  #limits = /** @type {const} */ (["above", "below"]).map((name) => ({ name, input: byId(name, HTMLInputElement) }));
  /** @type {Loader<Api.Lists["devices/worst"]>} */
  #loader = new Loader(() => this.#show());

  constructor() {
    for (const { name, input } of this.#limits) input.addEventListener("change", () => choose({ [name]: input.value }));
  }

  /** @param {Range | undefined} range @param {unknown} version changes with the history */
  draw(range, version) {
    const needsLimit = this.#by.value === "time_out_of_range";
    const limits = this.#limits
      .filter(({ name }) => needsLimit && chosen(name))
      .map(({ name }) => [`${name}_c`, chosen(name)]);
    for (const { name, input } of this.#limits) if (document.activeElement !== input) input.value = chosen(name);
    byId("limits").hidden = !needsLimit;
    byId("worst").hidden = !range || !this.#by.value || (needsLimit && limits.length === 0);
    if (!range || byId("worst").hidden) return;
    const query = {
      by: `RANKING_${this.#by.value.toUpperCase()}`,
      start_time: writeTime(range.from),
      end_time: writeTime(range.to),
      ...Object.fromEntries(limits),
    };
    this.#loader.want(query, version, (signal) => get("devices/worst", query, signal));
    this.#show();
  }

  #show() {
    const { value, problem } = this.#loader;
    const headings = [
      "Device",
      "#Mean",
      "#Min",
      "#Max",
      this.#by.value === "time_out_of_range" ? "#Out of range" : "#Readings",
    ];
    const rows = value?.devices.map(({ summary, time_out_of_range: outside = "0s" }) => {
      const { device, mean, min, max, count } = readSummary(summary);
      const last = headings.includes("#Readings") ? number(count) : duration(readDuration(outside));
      return [link({ device }, "name", element("bdi", "", device)), ...[mean, min, max].map(temperature), last];
    });
    const why = problem ? `Not known: ${problem}.` : rows ? "No device in this range." : "Loading…";
    setChildren(byId("worst"), rows?.length ? table(headings, rows) : prose("placeholder", why));
  }
}
