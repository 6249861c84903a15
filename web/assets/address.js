// What the viewer has chosen. It lives in the URL alone, so that any view can be linked.

import { element } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** The most lines in a chart: more colours could not be told apart. */
export const MAX_COMPARED = 6;

/** @typedef {"device" | "search" | "order" | "silent" | "page" | "rows" | "every" | "at" | "worst" | "above" | "below"} OfDevices */
/** @typedef {"job" | "measure" | "group" | "where" | "sort"} OfJob */
/** @typedef {"view" | "range" | "from" | "to" | "zone" | "reason" | OfDevices | OfJob} Name */
/** @typedef {Partial<Record<Name, string | string[]>>} Changes An empty value restores the default. */

const changes = new EventTarget();

/** @param {Name} name */
export const chosen = (name) => new URLSearchParams(location.search).get(name) ?? "";

export const isUtc = () => chosen("zone") === "utc";

/** @param {Name} name */
export const allChosen = (name) => [...new Set(new URLSearchParams(location.search).getAll(name))].filter(Boolean);

export const chosenDevices = () => allChosen("device").slice(0, MAX_COMPARED);

/** What was chosen in one job's view means nothing in another's. @param {string} job @returns {Changes} */
export const toJob = (job) => ({
  view: "job",
  job,
  ...(job !== chosen("job") && { measure: "", group: "", where: "", sort: "" }),
});

/** @param {Changes} change */
export function linkTo(change) {
  const url = new URL(location.href);
  for (const [name, values] of Object.entries(change)) {
    url.searchParams.delete(name);
    for (const value of [values].flat().filter(Boolean)) url.searchParams.append(name, value);
  }
  return url.href;
}

/** @param {Changes} change @param {{ replace?: boolean }} options with replace, Back skips this step */
export function choose(change, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", linkTo(change));
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener */
export function onChoice(listener) {
  changes.addEventListener("change", listener);
  addEventListener("popstate", listener);
}

/** Follows a link without a reload, unless it is meant for another tab. @param {HTMLAnchorElement} link @param {() => void} follow */
export function intercept(link, follow) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    follow();
  });
}

/** @param {Changes} change @param {string} className @param {Child[]} children */
export function link(change, className, ...children) {
  const made = Object.assign(element("a", className, ...children), { href: linkTo(change) });
  made.dataset.key = JSON.stringify(change);
  intercept(made, () => choose(change));
  return made;
}

/** Keeps a select and a choice the same. @param {HTMLSelectElement} select @param {Name} name @param {Changes} also */
export function bind(select, name, also = {}) {
  const show = () => {
    select.value = chosen(name);
    if (select.selectedIndex < 0) select.value = "";
  };
  select.addEventListener("change", () => choose({ ...also, [name]: select.value }));
  onChoice(show);
  show();
  return select;
}
