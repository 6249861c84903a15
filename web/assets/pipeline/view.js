// The pipeline view. While it is shown, it asks for its parts after each status.

import { bind, isUtc } from "../address.js";
import { explain, get, now, pages, Refusal } from "../data/api.js";
import { byId, prose, setChildren } from "../dom.js";
import { booksByJob, booksCard } from "./books.js";
import { checksCard } from "./checks.js";
import { joinsCard } from "./joins.js";
import { refusalsCard } from "./refusals.js";
import { lagCard, servicesCard, warningsCard } from "./services.js";
import { NEWEST_RECORDS, newest, setAsideCard } from "./set-aside.js";

/** @import { Feed } from "../data/feed.js" */
/** @import { Child } from "../dom.js" */

const PATIENCE_MS = 30_000;
// A service that is absent is asked for only this often.
const ABSENCE_INTERVAL_MS = 60_000;
// With a reason chosen, records of other reasons may lie between those that are wanted.
const TAIL_WITH_REASON = 1000;
const HOW_TO_GET = {
  checks: "No service checks the contract. Run `rekap check --every 1m`, and add its address to `rekap web --addr`.",
  "set-aside": "perekap lists these. Add its address to `rekap web --addr`.",
  joins: "No join is running. Start one with `rekap up --join FILE`, or add a joiner's address to `rekap web --addr`.",
};

export class PipelineView {
  #feed;
  #reason = bind(byId("reason", HTMLSelectElement), "reason");
  /** @type {Set<string>} */
  #asking = new Set();
  /** @type {Map<string, number>} */
  #absentAt = new Map();
  /** What the list of set-aside records was read for. It is read again only when that changes. */
  #listed = "";

  /** @param {Feed} feed */
  constructor(feed) {
    this.#feed = feed;
  }

  draw() {
    const { services } = this.#feed;
    if (!services) return;
    setChildren(byId("books"), ...booksCard(services));
    setChildren(byId("services"), ...servicesCard(services));
    const warnings = warningsCard(services);
    setChildren(byId("warnings"), ...warnings);
    byId("warnings-card").hidden = warnings.length === 0;
    setChildren(byId("lag"), ...lagCard(services, now()));
    const refusals = refusalsCard(services, isUtc());
    setChildren(byId("refusals"), ...refusals);
    byId("refusals-card").hidden = refusals.length === 0;
  }

  refresh() {
    const { services } = this.#feed;
    if (!services) return;
    this.#fill("checks", async (signal) => checksCard((await get("checks", {}, signal)).checks, isUtc()));
    // An address that has never answered may have no name, and be a joiner's.
    if (services.some(({ name }) => name === "joiner" || name === "")) this.#fill("joins", readJoins);
    else setChildren(byId("joins"), prose("placeholder", HOW_TO_GET.joins));

    const reason = this.#reason.value;
    // Clearing leaves the books as they are, but ends their warnings.
    const books = booksByJob(services);
    const jobs = books.size > 0 ? [...books.keys()] : [""];
    const warnings = services.find((service) => service.name === "perekap")?.warnings;
    const listing = JSON.stringify([reason, isUtc(), jobs.map((job) => books.get(job)?.set_aside), warnings]);
    if (listing === this.#listed) return;
    this.#fill("set-aside", async (signal) => {
      this.#listed = "";
      const card = await readSetAside(jobs, reason, signal);
      this.#listed = listing;
      return card;
    });
  }

  /** @param {keyof typeof HOW_TO_GET} id @param {(signal: AbortSignal) => Promise<Child[]>} read */
  async #fill(id, read) {
    if (this.#asking.has(id) || Date.now() - (this.#absentAt.get(id) ?? 0) < ABSENCE_INTERVAL_MS) return;
    this.#asking.add(id);
    try {
      setChildren(byId(id), ...(await read(AbortSignal.timeout(PATIENCE_MS))));
    } catch (error) {
      const isAbsent = error instanceof Refusal && error.isAbsent;
      if (isAbsent) this.#absentAt.set(id, Date.now());
      setChildren(byId(id), prose("placeholder", isAbsent ? HOW_TO_GET[id] : `Not known: ${explain(error)}.`));
    }
    this.#asking.delete(id);
  }
}

/** @param {AbortSignal} signal */
async function readJoins(signal) {
  const joins = [];
  for await (const page of pages("joins", {}, signal)) joins.push(...page.joins);
  return joinsCard(joins);
}

/** @param {string[]} jobs @param {string} reason @param {AbortSignal} signal */
async function readSetAside(jobs, reason, signal) {
  /** @type {Api.SetAsideRecord[]} */
  let records = [];
  // A transaction's marker takes an offset too.
  const tail = reason ? TAIL_WITH_REASON : 4 * NEWEST_RECORDS;
  for (const name of jobs) {
    for await (const page of pages("set-aside", { name, reason, tail }, signal))
      records = newest([...records, ...page.records]);
  }
  return setAsideCard(records, reason, isUtc());
}
