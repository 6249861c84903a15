// The flow: every job at a glance.

import { now } from "../data/api.js";
import { stateOf } from "../data/jobs.js";
import { byId, prose, setChildren, setText } from "../dom.js";
import { counted } from "../format.js";
import { graph } from "./graph.js";
import { jobsTable } from "./table.js";

/** @import { Job } from "../data/jobs.js" */

/** @param {Job[]} jobs */
export function drawFlow(jobs) {
  const troubled = jobs.filter((job) => stateOf(job, now()).tone !== "good");
  setText(
    byId("flow-figures"),
    `${counted(jobs.length, "job")}, ${troubled.length > 0 ? `${troubled.length} in need of a look` : "all running"}`,
  );
  const wrong = jobs.filter(({ kind }) => kind === "file");
  setChildren(
    byId("wrong-files"),
    ...wrong.map((file) => prose("notice bad", `${file.title} is left out: ${file.problem}`)),
  );
  // Trouble goes to the top, where it is seen without scrolling.
  const drawn = [...new Set([...troubled, ...jobs])].filter(({ kind }) => kind !== "file");
  setChildren(byId("flow"), graph(drawn, now()));
  setChildren(byId("jobs"), jobsTable(jobs, now()));
}
