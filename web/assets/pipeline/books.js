// The books: read = counted + duplicate + set aside.

import { element, prose } from "../dom.js";
import { number } from "../format.js";

/** @param {Api.Service[]} services */
export function booksCard(services) {
  const books = services.find((service) => service.books)?.books;
  if (!books) {
    const hasPerekap = services.some(({ name }) => name === "perekap" || name === "");
    const why = hasPerekap
      ? "Not known just now; Services says why."
      : "perekap keeps the books. Add its address to `rekap web --addr`.";
    return [prose("placeholder", why)];
  }
  const parts = Object.entries({ counted: books.counted, duplicate: books.duplicate, ...books.set_aside });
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
