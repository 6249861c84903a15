// Reads a chart's legend to a screen reader, after a key has moved the cursor.

import { byId, setText } from "../dom.js";

/** @param {HTMLTableElement} legend */
export function speak(legend) {
  const [headings = [], ...rows] = [...legend.rows].map((row) => [...row.cells].map((cell) => cell.textContent));
  const lines = rows.map((cells) => cells.map((cell, i) => (i > 0 ? `${headings[i]} ${cell}` : cell)).join(", "));
  setText(byId("readout-spoken"), [headings[0], ...lines].join(". "));
}
