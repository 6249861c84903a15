// The controls for a chart's range.

import { choose, chosen, isUtc } from "../address.js";
import { readDay, startOf, writeDay } from "../data/calendar.js";
import { writeTime } from "../data/messages.js";
import { byId } from "../dom.js";

/** @import { Range } from "../data/range.js" */

// Each digit that is typed changes a date, and the 2 of 25 could push the other day away.
const TYPING_PAUSE_MS = 700;

export class RangePicker {
  #presets;
  #firstDay;
  #lastDay;
  /** @type {number | undefined} */
  #typing;

  /** @param {string} prefix of the controls' ids */
  constructor(prefix) {
    this.#presets = [...byId(`${prefix}presets`).querySelectorAll("button")];
    this.#firstDay = byId(`${prefix}first-day`, HTMLInputElement);
    this.#lastDay = byId(`${prefix}last-day`, HTMLInputElement);
    for (const button of this.#presets) {
      button.addEventListener("click", () => choose({ range: button.value, from: "", to: "" }));
    }
    for (const input of [this.#firstDay, this.#lastDay]) {
      input.addEventListener("change", () => {
        clearTimeout(this.#typing);
        this.#typing = setTimeout(() => {
          this.#typing = undefined;
          this.#pickDays(input);
        }, TYPING_PAUSE_MS);
      });
    }
  }

  choice() {
    const range = { from: Date.parse(chosen("from")), to: Date.parse(chosen("to")) };
    const preset = this.#presets.find((button) => button.value === chosen("range"))?.value ?? "";
    return { range: range.from < range.to ? range : undefined, preset, utc: isUtc() };
  }

  /** @param {Range} range */
  pick({ from, to }) {
    choose({ range: "", from: writeTime(from), to: writeTime(to) });
  }

  /** The day that was not changed gives way, so that the two never cross. @param {HTMLInputElement} changed */
  #pickDays(changed) {
    if (!changed.value || !changed.validity.valid) return; // a year is half typed
    const [first, last] = [this.#firstDay.value, this.#lastDay.value];
    const inOrder = first !== "" && first <= last;
    const utc = isUtc();
    const lastDay = readDay(inOrder ? last : changed.value, utc);
    this.pick({ from: readDay(inOrder ? first : changed.value, utc), to: startOf(lastDay, "day", utc, 1) });
  }

  /** The days are those of what is drawn, which may be wider than the choice. @param {(Range & { utc: boolean }) | undefined} drawn */
  show(drawn) {
    const { range, preset, utc } = this.choice();
    for (const button of this.#presets) button.ariaPressed = String(!range && button.value === preset);
    const shown = drawn ?? (range && { ...range, utc });
    if (!shown || this.#typing) return;
    if (document.activeElement !== this.#firstDay) this.#firstDay.value = writeDay(shown.from, shown.utc);
    if (document.activeElement !== this.#lastDay) this.#lastDay.value = writeDay(shown.to - 1, shown.utc);
  }
}
