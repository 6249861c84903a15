// The list of devices, with its search and its pages. Only the rows of one page exist.

import { bind, choose, chosen, isUtc, onChoice } from "../address.js";
import { get, now } from "../data/api.js";
import { HOUR } from "../data/calendar.js";
import { Loader } from "../data/loader.js";
import { byId, setText } from "../dom.js";
import { duration, number } from "../format.js";
import { DeviceRow } from "./row.js";

/** @import { Feed } from "../data/feed.js" */
/** @import { Device } from "../data/fleet.js" */

const DEFAULT_ROWS = 12;
// So that a URL stays short enough for a proxy.
const DEVICES_PER_CALL = 25;

export class DeviceList {
  #feed;
  #compared;
  /** @type {Map<string, DeviceRow>} */
  #rows = new Map();
  /** @type {Loader<Map<string, number>>} No update has the last reading, so it is asked for. */
  #last = new Loader(() => this.draw());
  #page = 1;
  #pages = 1;
  #body = byId("fleet");
  #search = byId("search", HTMLInputElement);
  #onlySilent = byId("only-silent", HTMLInputElement);
  #pageSize = bind(byId("page-size", HTMLSelectElement), "rows", { page: "" });

  /** @param {Feed} feed @param {() => string[]} compared the devices in the chart */
  constructor(feed, compared) {
    this.#feed = feed;
    this.#compared = compared;
    bind(byId("order", HTMLSelectElement), "order", { page: "" });
    this.#search.addEventListener("input", () => choose({ search: this.#search.value, page: "" }, { replace: true }));
    this.#onlySilent.addEventListener("change", () =>
      choose({ silent: this.#onlySilent.checked ? "only" : "", page: "" }),
    );
    byId("previous-page").addEventListener("click", () => this.#turnTo(this.#page - 1));
    byId("next-page").addEventListener("click", () => this.#turnTo(this.#page + 1));
    addEventListener("keydown", (event) => {
      const isTyping = event.target instanceof HTMLInputElement && event.target.type !== "checkbox";
      if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.#search.focus();
    });
    onChoice(() => this.#showChoice());
    this.#showChoice();
  }

  #showChoice() {
    if (this.#search.value !== chosen("search")) this.#search.value = chosen("search");
    this.#onlySilent.checked = chosen("silent") !== "";
  }

  /** @param {number} page */
  #turnTo(page) {
    if (page >= 1 && page <= this.#pages) choose({ page: page > 1 ? String(page) : "" });
  }

  draw() {
    const { fleet, window, isLive, isHeldUp, completeAt } = this.#feed;
    const at = isLive && !isHeldUp ? now() : (completeAt ?? now()); // an outage is no silence of the devices
    const devices = fleet.choose(
      { search: chosen("search"), onlySilent: this.#onlySilent.checked, order: chosen("order") },
      at,
    );
    const size = Number(this.#pageSize.value) || DEFAULT_ROWS;
    this.#pages = Math.max(1, Math.ceil(devices.length / size));
    this.#page = Math.min(Math.max(1, Math.floor(Number(chosen("page"))) || 1), this.#pages);
    const first = (this.#page - 1) * size;
    const shown = devices.slice(first, first + size);
    this.#drawRows(shown, at);

    const silent = fleet.all().reduce((sum, device) => sum + Number(fleet.isSilent(device, at)), 0);
    const silence = silent > 0 ? `, ${number(silent)} silent for over ${duration(fleet.silentAfter)}` : "";
    setText(byId("fleet-figures"), `${number(fleet.size)} in all${silence}`);
    setText(byId("window-heading"), window === HOUR ? "Latest hour" : `Latest ${duration(window)}`);
    setText(byId("page-position"), `${number(first + 1)}–${number(first + shown.length)} of ${number(devices.length)}`);
    byId("no-match").hidden = devices.length > 0;
    byId("pager").hidden = devices.length <= DEFAULT_ROWS;
    // A button that is really disabled would lose the keyboard's focus.
    byId("previous-page").ariaDisabled = String(this.#page === 1);
    byId("next-page").ariaDisabled = String(this.#page === this.#pages);
  }

  /** @param {Device[]} devices @param {number} at */
  #drawRows(devices, at) {
    const { fleet, window } = this.#feed;
    const ids = devices.map(({ id }) => id).sort();
    this.#last.want("", [ids, ids.map((id) => fleet.get(id)?.latest)], (signal) => readLast(ids, signal));
    const context = { now: at, window, utc: isUtc(), compared: this.#compared(), last: this.#last.value };
    const rows = new Map();
    for (const device of devices) {
      const row = this.#rows.get(device.id) ?? new DeviceRow(device.id, this.#compared);
      row.draw(device, fleet.isSilent(device, at), context);
      rows.set(device.id, row);
    }
    this.#rows = rows;
    const elements = [...this.#rows.values()].map((row) => row.element);
    if (elements.length === this.#body.children.length && elements.every((row, i) => row === this.#body.children[i]))
      return;
    const focused = document.activeElement;
    this.#body.replaceChildren(...elements);
    if (focused instanceof HTMLElement && this.#body.contains(focused)) focused.focus({ preventScroll: true });
  }
}

/** @param {string[]} ids @param {AbortSignal} signal */
async function readLast(ids, signal) {
  /** @type {Map<string, number>} */
  const last = new Map();
  for (let first = 0; first < ids.length; first += DEVICES_PER_CALL) {
    const { summaries } = await get(
      "summaries/latest",
      { device_ids: ids.slice(first, first + DEVICES_PER_CALL) },
      signal,
    );
    for (const summary of summaries) if (summary.last_c !== undefined) last.set(summary.device_id, summary.last_c);
  }
  return last;
}
