// The jobs of all instances together, and their figures since the page was opened.

// An hour of statuses.
const MAX_SAMPLES = 1200;
// A rate is the mean over this many.
const RATE_SAMPLES = 4;
// A job that is less behind than this is not worth a mark.
const TOLERATED_LAG_MS = 60_000;

/** @typedef {Api.JobStatus & { service: string, samples: Sample[] }} Job */
/** @typedef {{ at: number, counts: Record<string, number> }} Sample The counts are those of countsOf. */

/** @param {Api.Service} service */
export const answers = ({ dependencies }) => !dependencies.some(({ name }) => name === "connection");

/** Jobs on different clusters may have one name. @param {Api.JobStatus} a @param {Api.JobStatus} b */
function isSame(a, b) {
  const sameInput = a.input_topic_id === b.input_topic_id || !a.input_topic_id || !b.input_topic_id;
  return a.kind === b.kind && a.title === b.title && sameInput;
}

/**
 * Takes each job's figures from an instance that knows them, and its problems and warnings from all.
 * @param {Api.Service[]} services @param {Job[]} before @param {number} now
 */
export function mergeJobs(services, before, now) {
  /** @type {Job[]} */
  const jobs = [];
  for (const service of services) {
    for (const status of service.jobs) {
      const known = jobs.find((job) => isSame(job, status));
      if (known) merge(known, status);
      else jobs.push({ ...status, service: service.name, samples: [] });
    }
  }
  for (const job of jobs) {
    const counts = countsOf(job);
    job.samples = before.find((other) => isSame(job, other))?.samples.slice(1 - MAX_SAMPLES) ?? [];
    if (counts) job.samples.push({ at: now, counts });
  }
  const isSilent = (/** @type {Job} */ job) =>
    services.some((service) => service.name === job.service && !answers(service)) &&
    !jobs.some((other) => isSame(job, other));
  const unknown = { inputs: [], books: undefined, join: undefined, warnings: [] };
  return [
    ...jobs,
    ...before.filter(isSilent).map((job) => ({ ...job, ...unknown, problem: `${job.service} does not answer` })),
  ];
}

/** @param {Job} job @param {Api.JobStatus} other */
function merge(job, other) {
  Object.assign(job, job.inputs.length === 0 && other, {
    problem: job.problem || other.problem,
    failed: job.failed || other.failed,
    warnings: [...new Set([...job.warnings, ...other.warnings])],
  });
}

/** What became of the records that a summary or a join has read. @param {Api.JobStatus} job @returns {Sample["counts"] | undefined} */
function countsOf({ books, join, set_aside_count: setAside }) {
  const counts = books
    ? { read: books.read, counted: books.counted, duplicate: books.duplicate, filtered: books.filtered }
    : join && { read: Number(join.left.read) + Number(join.right.read), results: join.results };
  return (
    counts &&
    Object.fromEntries(
      Object.entries({ ...counts, "set aside": setAside }).map(([name, count]) => [name, Number(count)]),
    )
  );
}

/** By the second. Books that were reset have no rate. @param {Sample} from @param {Sample} to @param {string} name */
export function rateBetween(from, to, name) {
  const change = (to.counts[name] ?? 0) - (from.counts[name] ?? 0);
  return change >= 0 && to.at > from.at ? (1000 * change) / (to.at - from.at) : undefined;
}

/** Records read by the second, of late. @param {Job} job */
export function rateOf({ samples, inputs }) {
  const [from, to] = [samples.at(-RATE_SAMPLES) ?? samples[0], samples.at(-1)];
  return from && to && inputs.length > 0 ? rateBetween(from, to, "read") : undefined;
}

/** @param {Api.Input[]} inputs @param {number} now @returns {{ offsets: number, ms?: number }} */
export function lagOf(inputs, now) {
  const offsets = inputs.reduce(
    (sum, input) => sum + Math.max(0, Number(input.end_offset) - Number(input.position)),
    0,
  );
  const waits = inputs.flatMap(({ oldest_record_time: oldest }) => (oldest ? now - Date.parse(oldest) : []));
  return { offsets, ms: waits.length > 0 ? Math.max(...waits) : undefined };
}

/** @param {Job} job @param {number} now @returns {{ tone: "good" | "warn" | "bad", word: string }} */
export function stateOf(job, now) {
  if (job.failed) return { tone: "bad", word: "Failed" };
  if (job.problem) return { tone: "bad", word: "Waiting" };
  if ((lagOf(job.inputs, now).ms ?? 0) > TOLERATED_LAG_MS) return { tone: "warn", word: "Behind" };
  return job.warnings.length > 0 ? { tone: "warn", word: "Needs a look" } : { tone: "good", word: "Running" };
}
