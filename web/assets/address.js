// What the viewer has chosen. It lives in the URL alone, so that any view can be linked.

/** The most devices in a chart: more colours could not be told apart. */
export const MAX_COMPARED = 6;

/** @typedef {"view" | "device" | "search" | "order" | "silent" | "page" | "rows" | "range" | "from" | "to" | "every" | "zone" | "reason"} Name */
/** @typedef {Partial<Record<Name, string | string[]>>} Changes An empty value restores the default. */

const changes = new EventTarget();

/** @param {Name} name */
export const chosen = (name) => new URLSearchParams(location.search).get(name) ?? "";

export const isUtc = () => chosen("zone") === "utc";

export function chosenDevices() {
  return [...new Set(new URLSearchParams(location.search).getAll("device"))].filter(Boolean).slice(0, MAX_COMPARED);
}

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
