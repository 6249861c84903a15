// The readings behind the point of the chart that was picked.

import { choose, chosen, isUtc } from "../address.js";
import { pages } from "../data/api.js";
import { Loader } from "../data/loader.js";
import { writeTime } from "../data/messages.js";
import { badge, byId, element, prose, setChildren, setText, table } from "../dom.js";
import { counted, time } from "../format.js";

/** @import { Fleet } from "../data/fleet.js" */

const SHOWN_OF_EACH = 200;

/** @typedef {{ device: string, readings: Api.Reading[], missing: number, isCut: boolean }} Found */

export class ReadingsPanel {
  #card = byId("readings-card");
  /** @type {Loader<Found[]>} */
  #loader = new Loader(() => this.#show());

  constructor() {
    byId("close-readings").addEventListener("click", () => {
      choose({ at: "" });
      byId("chart").focus();
    });
  }

  /** @param {string[]} devices @param {Fleet} fleet */
  draw(devices, fleet) {
    const start = Date.parse(chosen("at"));
    const opens = this.#card.hidden;
    this.#card.hidden = Number.isNaN(start);
    if (this.#card.hidden) return;
    setText(byId("readings-window"), `of the window at ${time(start, "minute", isUtc())}`);
    const counts = devices.map((id) => fleet.get(id)?.latest).map((latest) => latest?.start === start && latest.count);
    this.#loader.want([start, devices], counts, (signal) => Promise.all(devices.map((id) => read(id, start, signal))));
    this.#show();
    if (opens) this.#card.scrollIntoView({ block: "nearest" });
  }

  #show() {
    const { value, problem } = this.#loader;
    setChildren(
      byId("readings"),
      ...(value ? card(value) : [prose("placeholder", problem ? `Not known: ${problem}.` : "Loading…")]),
    );
  }
}

/** @param {string} device @param {number} start @param {AbortSignal} signal @returns {Promise<Found>} */
async function read(device, start, signal) {
  /** @type {Found} */
  const found = { device, readings: [], missing: 0, isCut: false };
  for await (const page of pages(
    "readings",
    { device_id: device, start_time: writeTime(start), page_size: SHOWN_OF_EACH },
    signal,
  )) {
    found.missing = Number(page.missing_count);
    found.isCut = found.readings.push(...page.readings) >= SHOWN_OF_EACH && page.next_page_token !== "";
    if (found.isCut) break;
  }
  return found;
}

/** @param {Found[]} found */
function card(found) {
  const rows = found.flatMap(({ device, readings }) =>
    readings.map((reading) => [
      element("bdi", "name", device),
      time(Date.parse(reading.occur_time), "secondAlone", isUtc()),
      element("bdi", "muted", reading.event_id),
      outcome(reading),
      `${String(reading.temperature_c).replace("-", "−")} °C`,
    ]),
  );
  const missing = found.reduce((sum, some) => sum + some.missing, 0);
  return [
    rows.length > 0
      ? table(["Device", "Time", "Event", "Outcome", "#Reading"], rows)
      : prose("placeholder", "The events topic has none."),
    missing > 0 && prose("notice", `The events topic no longer has ${counted(missing, "reading")} of this window.`),
    found.some(({ isCut }) => isCut) && prose("notice", "There are more; `rekap readings` lists them all."),
  ];
}

/** @param {Api.Reading} reading */
function outcome({ outcome, reason }) {
  const word = outcome.replace("READING_OUTCOME_", "").replace("UNSPECIFIED", "not known").toLowerCase();
  return reason ? badge("warn", reason) : badge(word === "counted" ? "good" : "plain", word);
}
