// The history of the compared devices: it loads what is chosen, and keeps it current.

import { bind, choose } from "../address.js";
import { Chart } from "../charts/chart.js";
import { RangePicker } from "../charts/range-picker.js";
import { speak } from "../charts/speech.js";
import { explain, now, Refusal } from "../data/api.js";
import { HOUR, startOf, writeDay } from "../data/calendar.js";
import { toCsv } from "../data/csv.js";
import { append, lacks, readHistory, TooManySummaries } from "../data/history.js";
import { writeTime } from "../data/messages.js";
import { MAX_SUMMARIES } from "../data/range.js";
import { align } from "../data/series.js";
import { byId, saveCsv, setText, showText } from "../dom.js";
import { duration, number, time } from "../format.js";
import { drawingOf } from "./plot.js";
import { readout, showReadout } from "./readout.js";

/** @import { Feed } from "../data/feed.js" */
/** @import { Fleet } from "../data/fleet.js" */
/** @import { Choice, History } from "../data/history.js" */
/** @import { Summary } from "../data/messages.js" */

// What an update changes beyond the end of a line is read again, at most this often, and less often if that is slow.
const RELOAD_INTERVAL_MS = 3000;
const REST_FOR_EACH_MS_OF_LOADING = 10;
const PERIOD_NAMES = { day: "Daily", week: "Weekly", month: "Monthly" };

export class HistoryPanel {
  #feed;
  #picker = new RangePicker("");
  #every = bind(byId("every", HTMLSelectElement), "every");
  #chart = new Chart(byId("chart"), {
    read: (index, byKey) => this.#read(index, byKey),
    zoom: (range) => this.#picker.pick(range),
    pick: (start) => this.#open(start),
  });
  /** @type {{ times: number[], columns: (Summary | undefined)[][] }} */
  #aligned = { times: [], columns: [] };
  #download = byId("download", HTMLButtonElement);
  /** @type {Choice | undefined} */
  #choice;
  /** @type {Fleet | undefined} A new one means a watch that did not resume, so updates may have been missed. */
  #fleet;
  /** @type {History | undefined} */
  #history;
  #problem = "";
  /** @type {AbortController | undefined} */
  #loading;
  /** When to load again. */
  #reloadAt = Number.POSITIVE_INFINITY;
  #loadingTookMs = 0;
  #isDrawn = false;

  /** @param {Feed} feed */
  constructor(feed) {
    this.#feed = feed;
    this.#download.addEventListener("click", () => this.#history && download(this.#history));
  }

  /** @param {Summary} summary */
  update(summary) {
    if (!this.#choice?.devices.includes(summary.device)) return;
    const { range } = this.#choice;
    const shown = this.#history?.plan ?? range;
    if (range && shown && (summary.start < shown.from || summary.start >= shown.to)) return;
    if (!this.#loading && this.#history && append(this.#history, summary)) this.#isDrawn = false;
    else this.#reloadSoon();
  }

  /** @param {string[]} devices */
  draw(devices) {
    const { fleet, window, isWhole, services } = this.#feed;
    if (isSinkBehind(services ?? [])) this.#reloadSoon();
    const choice = { ...this.#picker.choice(), every: this.#every.value, devices, window };
    const isNew = JSON.stringify(choice) !== JSON.stringify(this.#choice);
    if (isWhole && (isNew || fleet !== this.#fleet || (!this.#loading && performance.now() >= this.#reloadAt))) {
      if (isNew) byId("history").ariaBusy = "true";
      this.#load(choice, fleet);
    }
    this.#show();
  }

  #reloadSoon() {
    const rest = Math.max(RELOAD_INTERVAL_MS, REST_FOR_EACH_MS_OF_LOADING * this.#loadingTookMs);
    this.#reloadAt = Math.min(this.#reloadAt, performance.now() + rest);
  }

  /** @param {Choice} choice @param {Fleet} fleet */
  async #load(choice, fleet) {
    this.#loading?.abort();
    const loading = new AbortController();
    const isSameChoice = JSON.stringify(choice) === JSON.stringify(this.#choice);
    [this.#loading, this.#choice, this.#fleet, this.#reloadAt] = [loading, choice, fleet, Number.POSITIVE_INFINITY];
    try {
      const started = performance.now();
      this.#history = await readHistory(choice, fleet, loading.signal);
      this.#loadingTookMs = performance.now() - started;
      this.#problem = "";
      this.#catchUp(choice, fleet);
    } catch (error) {
      if (loading.signal.aborted) return;
      if (!isSameChoice) this.#history = undefined;
      if (error instanceof TooManySummaries) {
        this.#problem = `That is over ${number(MAX_SUMMARIES)} summaries. Choose a shorter range, or fewer points.`;
      } else {
        this.#problem = `The history cannot be read: ${explain(error)}.`;
        if (!(error instanceof Refusal && error.reason === "INVALID_FIELD")) this.#reloadSoon();
      }
    }
    [this.#loading, this.#isDrawn, byId("history").ariaBusy] = [undefined, false, null];
    this.#show();
  }

  /** The sink is a moment behind the live values, and after an import a while. @param {Choice} choice @param {Fleet} fleet */
  #catchUp({ devices }, fleet) {
    for (const latest of devices.flatMap((id) => fleet.get(id)?.latest ?? [])) {
      if (!this.#history || lacks(this.#history, latest)) this.#reloadSoon();
      if (this.#history) append(this.#history, latest);
    }
  }

  #show() {
    if (this.#isDrawn) return;
    this.#isDrawn = true;
    const [history, window] = [this.#history, this.#feed.window];
    const hasPoints = [...(history?.summaries.values() ?? [])].some((line) => line.length > 0);
    const nothing = history
      ? "No readings in this range. Choose All to see where there are some."
      : "No readings of these devices.";
    const windows = window === HOUR ? "Hourly" : duration(window);
    const every = history?.plan.every ?? "window";
    setText(byId("every-window"), windows);
    setText(
      byId("history-caption"),
      hasPoints ? `${every === "window" ? windows : PERIOD_NAMES[every]} mean in °C, with its min–max band` : "",
    );
    showText(byId("history-note"), hasPoints ? this.#problem || noteOn(history, this.#choice) : "");
    showText(
      byId("chart-placeholder"),
      hasPoints ? "" : this.#problem || (this.#choice && !this.#loading ? nothing : "Loading…"),
    );
    this.#download.disabled = !hasPoints;
    this.#picker.show(history?.plan);
    readout.hidden = !hasPoints;
    if (history) this.#aligned = align([...history.summaries.values()], history.plan);
    this.#chart.show(history && hasPoints ? drawingOf(this.#aligned, history.plan) : undefined);
  }

  /** @param {number | undefined} index @param {boolean} byKey */
  #read(index, byKey) {
    const { times, columns } = this.#aligned;
    const start = times[index ?? -1];
    const point =
      start === undefined ? undefined : { time: start, summaries: columns.map((column) => column[index ?? -1]) };
    if (this.#history) showReadout(this.#history, point);
    if (byKey) speak(readout);
  }

  /** A window leads to its readings, and a longer period to its windows. @param {number} start */
  #open(start) {
    const { every = "window", utc = true } = this.#history?.plan ?? {};
    if (every === "window") choose({ at: writeTime(start) });
    else choose({ every: "", range: "", from: writeTime(start), to: writeTime(startOf(start, every, utc, 1)) });
  }

  /** The range of the chart, once that is known. */
  get plan() {
    return this.#history?.plan;
  }
}

/** Then what it writes was announced too long ago to cause a reload. @param {Api.Service[]} services */
function isSinkBehind(services) {
  const inputs = services.flatMap((service) => (service.name === "sink" && service.serving ? service.inputs : []));
  return inputs.some(({ oldest_record_time: oldest }) => oldest && now() - Date.parse(oldest) > 2 * RELOAD_INTERVAL_MS);
}

/** @param {History | undefined} history @param {Choice | undefined} choice */
function noteOn(history, choice) {
  if (!history || !choice?.range) return history?.note ?? "";
  const { from, to, every, utc } = history.plan;
  const isWider = from < choice.range.from || to > choice.range.to;
  const wider = `The range is widened to whole ${every}s: ${time(from, "day", utc)} to ${time(to - 1, "day", utc)}.`;
  return [history.note, isWider && wider].filter(Boolean).join(" ");
}

/** @param {History} history */
function download({ plan, summaries }) {
  const days = `${writeDay(plan.from, plan.utc)}-to-${writeDay(plan.to - 1, plan.utc)}`;
  saveCsv(
    `rekap-${days}${plan.every === "window" ? "" : `-by-${plan.every}`}.csv`,
    toCsv([...summaries.values()].flat()),
  );
}
