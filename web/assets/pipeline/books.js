// The books of each summary: read = counted + duplicate + filtered + set aside.

import { element, prose } from "../dom.js";
import { number } from "../format.js";

/** @import { Job } from "../data/jobs.js" */

/** @param {Api.Service[]} services @param {Job[]} jobs */
export function booksCard(services, jobs) {
  const summaries = jobs.flatMap(({ name, title, books }) => (books ? { name, title, books } : []));
  if (summaries.length === 0) {
    const hasPerekap = services.some(({ name }) => name === "perekap" || name === "");
    const why = hasPerekap
      ? "Not known just now; Services says why."
      : "perekap keeps the books. Add its address to `rekap web --addr`.";
    return [prose("placeholder", why)];
  }
  return summaries.flatMap(({ name, title, books }) => [
    (name !== "" || summaries.length > 1) && element("h3", "", title),
    ...figuresOf(name, books),
  ]);
}

/** @param {string} job empty for the built-in one @param {Api.Books} books */
export function figuresOf(job, books) {
  const { counted, duplicate, filtered } = books;
  const parts = Object.entries({ counted, duplicate, ...(job ? { filtered } : {}), ...books.set_aside });
  const bar = element("div", "shares");
  for (const [name, count] of parts.filter(([, count]) => Number(count) > 0)) {
    bar.appendChild(element("span", name)).style.flexGrow = count;
  }
  /** @param {string} className @param {string} name @param {string} count */
  const figure = (className, name, count) =>
    element("div", Number(count) > 0 ? "" : "muted", element("dt", className, name), element("dd", "", number(count)));
  const figures = parts.map(([name, count]) => figure(`key ${name}`, name, count));
  return [element("dl", "figures", figure("", "read", books.read), ...figures), bar];
}
