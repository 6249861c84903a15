// What a job has set aside, by reason: the next step, and some of the records.

import { isUtc } from "../address.js";
import { get } from "../data/api.js";
import { Loader } from "../data/loader.js";
import { byId, element, prose, setChildren } from "../dom.js";
import { counted } from "../format.js";
import { readNewest, recordList } from "../pipeline/set-aside.js";

/** @import { Job } from "../data/jobs.js" */

/** @typedef {{ job: Job, reason: string, records: Api.SetAsideRecord[] }} Section */

const SHOWN_OF_EACH = 5;

/** @param {string} warning */
export const isAdvice = (warning) => /`rekap set-aside (clear|--records)/.test(warning);

export class SetAsidePanel {
  /** @type {Loader<Section[]>} */
  #loader = new Loader(() => this.#show());

  /** @param {Job[]} jobs */
  draw(jobs) {
    byId("job-set-aside-card").hidden = jobs.length === 0;
    const losing = jobs.filter((job) => Number(job.set_aside_count) > 0);
    // Clearing leaves the counts as they are, but ends their warnings.
    const version = losing.map((job) => [job.set_aside_count, job.warnings]);
    this.#loader.want(
      losing.map(({ group }) => group),
      version,
      async (signal) => (await Promise.all(losing.map((job) => readSections(job, signal)))).flat(),
    );
    this.#show();
  }

  #show() {
    const { value, problem } = this.#loader;
    const why = problem ? `Not known: ${problem}.` : value ? "Nothing is set aside." : "Loading…";
    setChildren(byId("job-set-aside"), ...(value?.length ? value.map(section) : [prose("placeholder", why)]));
  }
}

/** @param {Job} job @param {AbortSignal} signal @returns {Promise<Section[]>} */
async function readSections(job, signal) {
  const newest = await readNewest(job.group, "", 1000, signal);
  const inBooks = Object.entries(job.books?.set_aside ?? {}).flatMap(([reason, count]) =>
    Number(count) > 0 ? reason : [],
  );
  const sections = [];
  for (const reason of new Set([...inBooks, ...newest.map((record) => record.reason)])) {
    let records = newest.filter((record) => record.reason === reason).slice(0, SHOWN_OF_EACH);
    // A rare reason may lie far back.
    if (records.length === 0)
      ({ records } = await get("set-aside", { name: job.group, reason, page_size: SHOWN_OF_EACH }, signal));
    if (records.length > 0) sections.push({ job, reason, records });
  }
  return sections;
}

/** @param {Section} section */
function section({ job, reason, records }) {
  const count = job.books?.set_aside[reason];
  const advice = job.warnings.filter(
    (warning) => isAdvice(warning) && (!job.books || warning.includes(`set aside as ${reason}`)),
  );
  const all = `\`rekap set-aside --name ${job.group} --reason ${reason} --records\` lists them all.`;
  return element(
    "section",
    "reason",
    element("h3", "", reason, element("span", "muted", ` ${count ? counted(count, "record") : `in the ${job.kind}`}`)),
    ...advice.map((text) => prose("notice warn", text)),
    recordList(records, isUtc()),
    records.length === SHOWN_OF_EACH && prose("muted", all),
  );
}
