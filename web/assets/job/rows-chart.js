// One measure of some groups over time, with its legend.

import { Chart } from "../charts/chart.js";
import { lines } from "../charts/options.js";
import { speak } from "../charts/speech.js";
import { readDuration } from "../data/messages.js";
import { align } from "../data/series.js";
import { byId, element, setChildren, tableParts } from "../dom.js";
import { windowTime } from "./rows-table.js";

/** @import { Range } from "../data/range.js" */
/** @import { Point } from "../data/rows.js" */
/** @import { Shown } from "./rows-panel.js" */

export class RowsChart {
  #legend = byId("rows-legend", HTMLTableElement);
  #chart;
  /** @type {Shown | undefined} */
  #shown;
  /** @type {{ times: number[], columns: (Point | undefined)[][] }} */
  #aligned = { times: [], columns: [] };
  #utc = false;

  /** @param {(range: Range) => void} zoom */
  constructor(zoom) {
    this.#chart = new Chart(byId("rows-chart"), { read: (index, byKey) => this.#read(index, byKey), zoom });
  }

  /** Returns the range that it has drawn. @param {Shown | undefined} shown @param {boolean} utc @returns {Range | undefined} */
  show(shown, utc) {
    const step = shown?.job.advance ? readDuration(shown.job.advance) : Number.POSITIVE_INFINITY; // sessions have no grid
    [this.#shown, this.#utc] = [shown, utc];
    this.#aligned = align(shown?.lines.map(({ points }) => points) ?? [], { every: "window", step, utc });
    const { times, columns } = this.#aligned;
    const [from, last = 0] = [times[0], times.at(-1)];
    byId("rows-figure").hidden = from === undefined;
    const values = columns.map((column) => column.map(numberOf));
    this.#chart.show(
      from === undefined
        ? undefined
        : lines(
            times,
            values,
            values.map((_, i) => `line-${i}`),
            utc,
          ),
    );
    return from === undefined ? undefined : { from, to: last + 1 };
  }

  /** @param {number | undefined} cursor @param {boolean} byKey */
  #read(cursor, byKey) {
    const { times, columns } = this.#aligned;
    const index = cursor ?? times.length - 1;
    const rows = this.#shown?.lines.map(({ group }, i) => [
      element("span", `key line-${i}`, element("bdi", "", group.map(String).join(", ") || "all")),
      columns[i]?.[index]?.text ?? "–",
    ]);
    setChildren(
      this.#legend,
      ...tableParts([windowTime(times[index] ?? 0, this.#utc), `#${this.#shown?.measure}`], rows ?? []),
    );
    if (byKey) speak(this.#legend);
  }
}

/** @param {Point | undefined} point */
const numberOf = (point) => (point?.text && Number.isFinite(Number(point.text)) ? Number(point.text) : null);
