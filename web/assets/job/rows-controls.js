// The controls that depend on a summary's fields: its measures, and a filter for each group field.

import { allChosen, choose } from "../address.js";
import { fieldsOf } from "../data/rows.js";
import { byId, element, setChildren } from "../dom.js";

const measures = byId("measure", HTMLSelectElement);
const filters = byId("filters");

measures.addEventListener("change", () => choose({ measure: measures.value }));
filters.addEventListener("change", () => {
  const filled = [...filters.querySelectorAll("input")].filter(({ value }) => value !== "");
  choose({ where: filled.map(({ name, value }) => `${name}=${value}`), group: "" });
});

/** @param {Api.Job} job @param {string} measure */
export function showControls(job, measure) {
  setChildren(
    measures,
    ...fieldsOf(job, "MEASURE").map(({ name }) => Object.assign(element("option", "", name), { value: name })),
  );
  measures.value = measure;
  setChildren(filters, ...fieldsOf(job, "GROUP").map(({ name }) => filter(name)));
  for (const input of filters.querySelectorAll("input")) {
    const condition = allChosen("where").find((text) => text.startsWith(`${input.name}=`));
    if (document.activeElement !== input) input.value = condition?.slice(input.name.length + 1) ?? "";
  }
  byId("rows-range").hidden = fieldsOf(job, "WINDOW").length === 0;
}

/** @param {string} name */
function filter(name) {
  return Object.assign(element("input"), {
    type: "search",
    name,
    placeholder: `${name} is…`,
    ariaLabel: `Only this ${name}`,
    autocomplete: "off",
  });
}
