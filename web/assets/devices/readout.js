// The chart's legend: each device's figures at the cursor, or else over the whole range.

import { choose } from "../address.js";
import { MINUTE } from "../data/calendar.js";
import { total } from "../data/series.js";
import { byId, element, setChildren, tableParts } from "../dom.js";
import { number, temperature, time } from "../format.js";

/** @import { History } from "../data/history.js" */
/** @import { Summary } from "../data/messages.js" */
/** @import { Plan } from "../data/range.js" */

export const readout = byId("readout", HTMLTableElement);

/** @param {History} history @param {{ time: number, summaries: (Summary | undefined)[] } | undefined} point */
export function showReadout({ plan, summaries }, point) {
  const rows = [...summaries].map(([device, line], i) => {
    const figures = point ? point.summaries[i] : total(line);
    const cells = figures
      ? [...[figures.mean, figures.min, figures.max].map(temperature), number(figures.count)]
      : ["–", "–", "–", "0"];
    return [
      element(
        "span",
        `key line-${i}`,
        element("bdi", "", device),
        summaries.size > 1 && remover(summaries.keys(), device),
      ),
      ...cells,
    ];
  });
  setChildren(
    readout,
    ...tableParts([point ? label(point.time, plan) : "Whole range", "#Mean", "#Min", "#Max", "#Readings"], rows),
  );
}

/**
 * For a device whose box is on another page of the list. It is no stop for Tab, as live figures replace it.
 * @param {Iterable<string>} compared @param {string} device
 */
function remover(compared, device) {
  const others = [...compared].filter((other) => other !== device);
  const button = Object.assign(element("button", "remove"), { tabIndex: -1, title: `Take ${device} off the chart` });
  button.addEventListener("click", () => choose({ device: others }));
  return button;
}

/** @param {number} start @param {Plan} plan */
function label(start, { every, step, utc }) {
  if (every === "window") return time(start, step % MINUTE ? "second" : "minute", utc);
  return every === "week" ? `Week of ${time(start, "day", utc)}` : time(start, every, utc);
}
