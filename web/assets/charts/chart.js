// A chart over time, with a cursor for mouse, finger and keyboard.

/** @import { Range } from "../data/range.js" */

/**
 * @typedef {object} Drawing
 * @property {unknown} shape What the plot is built for. Other changes only give it new data, which keeps the cursor.
 * @property {uPlot.AlignedData} data
 * @property {() => Omit<uPlot.Options, "width" | "height">} options
 */

/**
 * @typedef {object} Listener
 * @property {(index: number | undefined, byKey: boolean) => void} read is told where the cursor is.
 * @property {(range: Range) => void} [zoom]
 * @property {(time: number) => void} [pick] is told of a click, or of Enter.
 */

/** How many points a key moves the cursor by. */
const KEY_STEPS = new Map(
  Object.entries({ ArrowLeft: -1, ArrowRight: 1, PageUp: -24, PageDown: 24, Home: -Infinity, End: Infinity }),
);
// A shorter drag is a click.
const SHORTEST_DRAG_PX = 8;

export class Chart {
  #frame;
  #listener;
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {Drawing | undefined} */
  #drawing;
  #shape = "";
  #pressedAt = 0;

  /** @param {HTMLElement} frame @param {Listener} listener */
  constructor(frame, listener) {
    this.#frame = frame;
    this.#listener = listener;
    new ResizeObserver(() => frame.clientWidth && this.#plot?.setSize(this.#size())).observe(frame);
    // A canvas does not follow the style sheet.
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.#shape = "";
      this.show(this.#drawing);
    });
    frame.addEventListener("keydown", (event) => this.#press(event));
    frame.addEventListener("blur", () => this.#moveCursor(-10));
    frame.addEventListener("pointermove", (event) => event.pointerType === "touch" && this.#follow(event));
    frame.addEventListener("pointerdown", (event) => {
      this.#pressedAt = event.clientX;
    });
    frame.addEventListener("pointerup", (event) => {
      if (event.button !== 0 || Math.abs(event.clientX - this.#pressedAt) >= SHORTEST_DRAG_PX) return;
      this.#follow(event);
      this.#pick();
    });
  }

  #size() {
    return { width: this.#frame.clientWidth, height: this.#frame.clientHeight };
  }

  /** @param {Drawing | undefined} drawing */
  show(drawing) {
    this.#drawing = drawing;
    this.#frame.hidden = !drawing;
    if (!drawing) return;
    const shape = JSON.stringify(drawing.shape);
    if (this.#plot && shape === this.#shape) {
      this.#plot.setData(drawing.data);
    } else {
      this.#plot?.destroy();
      const options = drawing.options();
      const hooks = { ...options.hooks, setCursor: [() => this.#read()], setSelect: [() => this.#select()] };
      this.#plot = new uPlot({ ...options, hooks, ...this.#size() }, drawing.data, this.#frame);
      this.#shape = shape;
    }
    this.#read();
  }

  #read(byKey = false) {
    this.#listener.read(this.#plot?.cursor.idx ?? undefined, byKey);
  }

  #pick() {
    const time = this.#plot?.data[0][this.#plot.cursor.idx ?? -1];
    if (time !== undefined) this.#listener.pick?.(time);
  }

  #select() {
    const plot = this.#plot;
    if (!plot || plot.select.width < SHORTEST_DRAG_PX) return;
    /** @param {number} x */
    const secondAt = (x) => Math.round(plot.posToVal(x, "x") / 1000) * 1000;
    const range = { from: secondAt(plot.select.left), to: secondAt(plot.select.left + plot.select.width) + 1000 };
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.#listener.zoom?.(range);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.key === "Escape") this.#moveCursor(-10);
    if (event.key === "Enter") this.#pick();
    const step = KEY_STEPS.get(event.key);
    if (!step || !this.#plot || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    const times = this.#plot.data[0];
    const from = this.#plot.cursor.idx ?? (step > 0 ? -1 : times.length);
    const time = times[Math.min(Math.max(0, from + step), times.length - 1)] ?? 0;
    this.#moveCursor(Math.max(0, this.#plot.valToPos(time, "x")));
    this.#read(true);
  }

  /** @param {PointerEvent} event */
  #follow(event) {
    const area = this.#plot?.over.getBoundingClientRect();
    if (area) this.#moveCursor(Math.min(Math.max(0, event.clientX - area.left), area.width));
  }

  /** @param {number} left from the plot's edge; below zero hides the cursor */
  #moveCursor(left) {
    this.#plot?.setCursor({ left, top: Math.min(left, 0) });
  }
}
