// One job with its table: its state, its books, what it set aside, its file and its rows.

import { chosen, isUtc, link } from "../address.js";
import { now } from "../data/api.js";
import { byId, element, prose, setChildren, setText } from "../dom.js";
import { jobsTable } from "../flow/table.js";
import { figuresOf } from "../pipeline/books.js";
import { joinCard } from "../pipeline/joins.js";
import { RowsPanel } from "./rows-panel.js";
import { isAdvice, SetAsidePanel } from "./set-aside.js";
import { Trend } from "./trend.js";

/** @import { Job } from "../data/jobs.js" */

export class JobView {
  #rows = new RowsPanel();
  #setAside = new SetAsidePanel();
  #trend = new Trend();

  /** @param {Job[]} all */
  draw(all) {
    const parts = all.filter(({ title }) => title === chosen("job"));
    const job = parts.find(({ kind }) => kind !== "table") ?? parts[0];
    const isSummary = job?.kind === "summary" || job?.kind === "table";
    setText(byId("job-title"), chosen("job"));
    const missing = element(
      "p",
      "placeholder",
      "No job has this name. ",
      link({ view: "flow" }, "", "See those that run."),
    );
    setChildren(byId("job-state"), job ? jobsTable(parts, now()) : missing, ...parts.flatMap(troubleOf));

    byId("rows-card").hidden = !isSummary || !job?.name;
    if (!byId("rows-card").hidden)
      this.#rows.draw(
        chosen("job"),
        parts.find(({ kind }) => kind === "table"),
      );

    byId("job-books-card").hidden = !job?.books && !job?.join;
    if (job?.books) setChildren(byId("job-books"), ...figuresOf(job.name, job.books));
    if (job?.join) setChildren(byId("job-books"), joinCard({ ...job.join, findings: [] }));
    if (job && !byId("job-books-card").hidden) this.#trend.draw(job.samples, isUtc());

    this.#setAside.draw(parts.filter(({ group }) => group));
    byId("file-card").hidden = !job?.file_text;
    setText(byId("file-name"), job?.file_name ?? "");
    setText(byId("file-text"), job?.file_text ?? "");
  }
}

/** The advice on set-aside records stands beside those. @param {Job} job */
function troubleOf({ problem, warnings }) {
  const others = warnings.filter((warning) => warning !== problem && !isAdvice(warning));
  const jump = element("button", "jump", "See them, with the next step");
  jump.addEventListener("click", () => byId("job-set-aside-title").focus());
  return [
    problem !== "" && prose("notice bad", problem),
    ...others.map((warning) => prose("notice warn", warning)),
    warnings.some(isAdvice) && element("p", "notice warn", "It has set records aside. ", jump),
  ];
}
