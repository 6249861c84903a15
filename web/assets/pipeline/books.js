// The books of each summary: read = counted + duplicate + filtered + set aside.

import { element, prose } from "../dom.js";
import { number } from "../format.js";

/** The built-in job's name is empty. @param {Api.Service[]} services @returns {Map<string, Api.Books>} */
export function booksByJob(services) {
  const byJob = new Map();
  for (const { name, books } of services.flatMap((service) => service.jobs)) if (books) byJob.set(name, books);
  return byJob;
}

/** @param {Api.Service[]} services */
export function booksCard(services) {
  const byJob = booksByJob(services);
  if (byJob.size === 0) {
    const hasPerekap = services.some(({ name }) => name === "perekap" || name === "");
    const why = hasPerekap
      ? "Not known just now; Services says why."
      : "perekap keeps the books. Add its address to `rekap web --addr`.";
    return [prose("placeholder", why)];
  }
  return [...byJob].flatMap(([job, books]) => [job !== "" && element("h3", "", job), ...figuresOf(job, books)]);
}

/** @param {string} job @param {Api.Books} books */
function figuresOf(job, books) {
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
