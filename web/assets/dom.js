// Builds elements. Strings always become text, never markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Child[]} children
 */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...present(children));
  return made;
}

/** @param {Child[]} children */
export const present = (children) => children.filter((child) => child !== false && child !== undefined);

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id @param {new () => T} [type]
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page has no fitting #${id}`);
  return /** @type {T} */ (found);
}

/** Leaves an equal text alone, so that a selection lasts and a screen reader does not repeat it. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** The same for elements. The focus stays with the one that has its data-key. @param {Element} parent @param {Child[]} children */
export function setChildren(parent, ...children) {
  const fresh = /** @type {Element} */ (parent.cloneNode());
  fresh.append(...present(children));
  if (fresh.isEqualNode(parent)) return;
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const scrolled = parent.querySelector(".scroller")?.scrollLeft ?? 0;
  parent.replaceChildren(...fresh.childNodes);
  if (scrolled) parent.querySelector(".scroller")?.scrollTo(scrolled, 0);
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** Shows an element only if there is a text for it. @param {HTMLElement} node @param {string} text */
export function showText(node, text) {
  setText(node, text);
  node.hidden = !text;
}

/**
 * A heading that starts with # is that of a column of numbers.
 * @param {string[]} headings @param {Child[][]} rows
 */
export function tableParts(headings, rows) {
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const row = (tag, cells) =>
    element("tr", "", ...cells.map((cell, i) => element(tag, headings[i]?.startsWith("#") ? "number" : "", cell)));
  const titles = headings.map((heading) => heading.replace(/^#/, ""));
  return [element("thead", "", row("th", titles)), element("tbody", "", ...rows.map((cells) => row("td", cells)))];
}

/** It scrolls sideways where the screen is too narrow. @param {string[]} headings @param {Child[][]} rows */
export const table = (headings, rows) =>
  element("div", "scroller", element("table", "", ...tableParts(headings, rows)));

/** @param {"good" | "warn" | "bad" | "plain"} tone @param {string} text */
export const badge = (tone, text) => element("span", `badge ${tone}`, text);

/** Sets what stands between backticks as code, as rekap's messages mean it. @param {string} className @param {string} text */
export function prose(className, text) {
  return element("p", className, ...text.split("`").map((part, i) => (i % 2 ? element("code", "", part) : part)));
}

/** @param {string} name @param {string} csv */
export function saveCsv(name, csv) {
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv;charset=utf-8" }));
  Object.assign(element("a"), { download: name, href }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // some browsers read it only after asking where to save
}
