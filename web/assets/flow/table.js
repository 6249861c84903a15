// Jobs as a table, with the figures of `rekap status`.

import { link, toJob } from "../address.js";
import { lagOf, rateOf, stateOf } from "../data/jobs.js";
import { badge, element, table } from "../dom.js";
import { age, compact, number } from "../format.js";

/** @import { Job } from "../data/jobs.js" */

const TONES = ["bad", "warn", "good"];

/** Those in trouble come first. @param {Job[]} jobs @param {number} now */
export function jobsTable(jobs, now) {
  const rank = (/** @type {Job} */ job) => TONES.indexOf(stateOf(job, now).tone);
  const rows = jobs
    .toSorted((a, b) => rank(a) - rank(b))
    .map((job) => {
      const [{ tone, word }, rate, lag] = [stateOf(job, now), rateOf(job), lagOf(job.inputs, now)];
      const name = link(toJob(job.title), "name", job.title);
      name.dataset.key += job.kind;
      const read = job.inputs.length > 0 ? job.samples.at(-1)?.counts.read : undefined;
      const figures = [number(lag.offsets), lag.ms === undefined ? "–" : age(lag.ms), number(job.set_aside_count)];
      return [
        element("div", "", name, element("small", "", job.kind)),
        badge(tone, word),
        element("span", "topics", job.input_topics.join(", ")),
        element("span", "topics", job.output_topics.join(", ")),
        read === undefined ? "–" : number(read),
        rate === undefined ? "–" : `${compact(rate)}/s`,
        ...figures.map((figure) => (job.inputs.length > 0 ? figure : "–")),
      ];
    });
  return table(["Job", "State", "Reads", "Writes", "#Read", "#Rate", "#Lag", "#Behind", "#Set aside"], rows);
}
