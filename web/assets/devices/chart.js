// The chart of a history, with a cursor for mouse, finger and keyboard.

import { align } from "../data/series.js";
import { byId } from "../dom.js";
import { plotData, plotOptions } from "./plot.js";
import { showReadout, speakReadout } from "./readout.js";

/** @import { History } from "../data/history.js" */
/** @import { Range } from "../data/range.js" */

/** How many points a key moves the cursor by. */
const KEY_STEPS = new Map(
  Object.entries({ ArrowLeft: -1, ArrowRight: 1, PageUp: -24, PageDown: 24, Home: -Infinity, End: Infinity }),
);
// A shorter drag is a click.
const SHORTEST_DRAG_PX = 8;

export class Chart {
  #frame = byId("chart");
  #zoom;
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {History | undefined} */
  #history;
  /** @type {ReturnType<typeof align>} */
  #aligned = { times: [], columns: [] };
  /** What the plot was built for. Other changes only give it new data, which keeps the cursor. */
  #shape = "";

  /** @param {(range: Range) => void} zoom */
  constructor(zoom) {
    this.#zoom = zoom;
    new ResizeObserver(() => this.#frame.clientWidth && this.#plot?.setSize(this.#size())).observe(this.#frame);
    // A canvas does not follow the style sheet.
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.#shape = "";
      this.show(this.#history);
    });
    this.#frame.addEventListener("keydown", (event) => this.#press(event));
    this.#frame.addEventListener("blur", () => this.#moveCursor(-10));
    this.#frame.addEventListener("pointermove", (event) => {
      const area = this.#plot?.over.getBoundingClientRect();
      if (area && event.pointerType === "touch")
        this.#moveCursor(Math.min(Math.max(0, event.clientX - area.left), area.width));
    });
  }

  #size() {
    return { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
  }

  /** @param {History | undefined} history */
  show(history) {
    this.#history = history;
    this.#frame.hidden = byId("readout").hidden = !history;
    if (!history) return;
    this.#aligned = align([...history.summaries.values()], history.plan);
    const shape = JSON.stringify([history.plan, history.summaries.size]);
    if (this.#plot && shape === this.#shape) {
      this.#plot.setData(plotData(this.#aligned));
    } else {
      this.#plot?.destroy();
      const hooks = { setCursor: [() => this.#read()], setSelect: [() => this.#select()] };
      const options = plotOptions(history.plan, history.summaries.size, hooks);
      this.#plot = new uPlot({ ...options, ...this.#size() }, plotData(this.#aligned), this.#frame);
      this.#shape = shape;
    }
    this.#read();
  }

  #read() {
    const index = this.#plot?.cursor.idx ?? -1;
    const time = this.#aligned.times[index];
    const point =
      time === undefined ? undefined : { time, summaries: this.#aligned.columns.map((column) => column[index]) };
    if (this.#history) showReadout(this.#history, point);
  }

  #select() {
    const plot = this.#plot;
    if (!plot || plot.select.width < SHORTEST_DRAG_PX) return;
    /** @param {number} x */
    const secondAt = (x) => Math.round(plot.posToVal(x, "x") / 1000) * 1000;
    const range = { from: secondAt(plot.select.left), to: secondAt(plot.select.left + plot.select.width) + 1000 };
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.#zoom(range);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") this.#moveCursor(-10);
    const step = KEY_STEPS.get(event.key);
    if (!step || !this.#plot || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const { times } = this.#aligned;
    const from = this.#plot.cursor.idx ?? (step > 0 ? -1 : times.length);
    const time = times[Math.min(Math.max(0, from + step), times.length - 1)] ?? 0;
    this.#moveCursor(Math.max(0, this.#plot.valToPos(time, "x")));
    speakReadout();
  }

  /** @param {number} left from the plot's edge; below zero hides the cursor */
  #moveCursor(left) {
    this.#plot?.setCursor({ left, top: Math.min(left, 0) });
  }
}
