// The pipeline view: the services, and what concerns all jobs.

import { bind, isUtc } from "../address.js";
import { get, now, Refusal } from "../data/api.js";
import { Loader } from "../data/loader.js";
import { byId, prose, setChildren } from "../dom.js";
import { booksCard } from "./books.js";
import { checksCard } from "./checks.js";
import { joinCard } from "./joins.js";
import { refusalsCard } from "./refusals.js";
import { lagCard, servicesCard, warningsCard } from "./services.js";
import { NEWEST_RECORDS, newestFirst, readNewest, setAsideCard } from "./set-aside.js";

/** @import { Feed } from "../data/feed.js" */
/** @import { Job } from "../data/jobs.js" */
/** @import { Child } from "../dom.js" */

const CHECKS_INTERVAL_MS = 3000;
// A service that is absent is asked for only this often.
const ABSENCE_INTERVAL_MS = 60_000;
// With a reason chosen, records of other reasons may lie between those that are wanted.
const TAIL_WITH_REASON = 1000;
const HOW_TO_GET = {
  checks: "No service checks the contract. Run `rekap check --every 1m`, and add its address to `rekap web --addr`.",
  "set-aside": "perekap lists these. Add its address to `rekap web --addr`.",
  joins: "No join is running. Start one with `rekap up --join FILE`, or add a joiner's address to `rekap web --addr`.",
};

/** A card that a service of its own answers for. */
class AskedCard {
  #id;
  isAbsent = false;
  /** @type {Loader<Child[]>} */
  #loader = new Loader(() => {
    const { value, problem } = this.#loader;
    setChildren(byId(this.#id), ...(value ?? [prose("placeholder", `Not known: ${problem}.`)]));
  });

  /** @param {keyof typeof HOW_TO_GET} id */
  constructor(id) {
    this.#id = id;
  }

  /** @type {Loader<Child[]>["want"]} */
  want(choice, version, read) {
    return this.#loader.want(choice, version, (signal) => {
      this.isAbsent = false;
      return read(signal).catch((error) => {
        this.isAbsent = error instanceof Refusal && error.isAbsent;
        return this.isAbsent ? [prose("placeholder", HOW_TO_GET[this.#id])] : Promise.reject(error);
      });
    });
  }
}

export class PipelineView {
  #reason = bind(byId("reason", HTMLSelectElement), "reason");
  #checks = new AskedCard("checks");
  #setAside = new AskedCard("set-aside");
  #checkedAt = 0;

  /** @param {Feed} feed */
  draw({ services, jobs }) {
    if (!services) return;
    setChildren(byId("books"), ...booksCard(services, jobs));
    setChildren(byId("services"), ...servicesCard(services));
    const warnings = warningsCard(services);
    setChildren(byId("warnings"), ...warnings);
    byId("warnings-card").hidden = warnings.length === 0;
    setChildren(byId("lag"), ...lagCard(services, now()));
    const refusals = refusalsCard(services, isUtc());
    setChildren(byId("refusals"), ...refusals);
    byId("refusals-card").hidden = refusals.length === 0;
    const joins = jobs.flatMap(({ join }) => (join ? joinCard(join) : []));
    const noJoins = jobs.some(({ kind }) => kind === "join")
      ? "Not known just now; Services says why."
      : HOW_TO_GET.joins;
    setChildren(byId("joins"), ...(joins.length > 0 ? joins : [prose("placeholder", noJoins)]));

    if (Date.now() - this.#checkedAt > (this.#checks.isAbsent ? ABSENCE_INTERVAL_MS : CHECKS_INTERVAL_MS))
      this.#checkedAt = Date.now();
    this.#checks.want(isUtc(), this.#checkedAt, async (signal) =>
      checksCard((await get("checks", {}, signal)).checks, isUtc()),
    );

    const [reason, summaries] = [this.#reason.value, jobs.filter(({ kind }) => kind === "summary")];
    // Clearing leaves the books as they are, but ends their warnings.
    const version = summaries.map((job) => [job.set_aside_count, job.warnings]);
    this.#setAside.want([reason, isUtc()], version, (signal) => readSetAside(summaries, reason, signal));
  }
}

/** @param {Job[]} summaries @param {string} reason @param {AbortSignal} signal */
async function readSetAside(summaries, reason, signal) {
  const losing = summaries.filter(({ books, set_aside_count: count }) => !books || Number(count) > 0);
  const records = [];
  for (const name of summaries.length > 0 ? losing.map((job) => job.name) : [""]) {
    // A transaction's marker takes an offset too.
    records.push(
      ...(await readNewest(name, reason, reason ? TAIL_WITH_REASON : 4 * NEWEST_RECORDS, signal)).slice(
        0,
        NEWEST_RECORDS,
      ),
    );
  }
  return setAsideCard(newestFirst(records).slice(0, NEWEST_RECORDS), reason, isUtc());
}
