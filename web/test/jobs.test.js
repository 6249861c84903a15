import assert from "node:assert/strict";
import { test } from "node:test";

import { mergeJobs, rateOf, stateOf } from "../assets/data/jobs.js";
import { layOut } from "../assets/flow/layout.js";

const job = (title, from, to, more) => ({
  title,
  kind: "summary",
  input_topics: from,
  output_topics: to,
  input_topic_id: "",
  inputs: [],
  warnings: [],
  problem: "",
  set_aside_count: "0",
  ...more,
});
const knowing = (read, id = "x") =>
  job("a", [], [], { input_topic_id: id, inputs: [{ position: "0", end_offset: "0" }], books: { read } });
const perekap = (...jobs) => ({ name: "perekap", dependencies: [], jobs });

test("instances make one job, and another cluster's of the same name makes another", () => {
  const lost = job("a", [], [], { problem: "no Redis", warnings: ["w"] });
  const jobs = mergeJobs([perekap(lost), perekap(knowing("5")), perekap(knowing("7", "y"))], [], 0);
  assert.deepEqual(
    jobs.map((j) => [j.books.read, j.problem, j.warnings]),
    [
      ["5", "no Redis", ["w"]],
      ["7", "", []],
    ],
  );
});

test("a rate needs two statuses, and a job outlasts its silent service", () => {
  const first = mergeJobs([perekap(knowing("5"))], [], 0);
  const second = mergeJobs([perekap(knowing("35"))], first, 3000);
  assert.deepEqual([rateOf(first[0]), rateOf(second[0])], [undefined, 10]);
  assert.equal(rateOf(mergeJobs([perekap(knowing("1"))], second, 6000)[0]), undefined);
  const [silent] = mergeJobs([{ ...perekap(), dependencies: [{ name: "connection" }] }], second, 6000);
  assert.deepEqual(
    [silent.problem, stateOf(silent, 0).tone, rateOf(silent)],
    ["perekap does not answer", "bad", undefined],
  );
  assert.deepEqual(mergeJobs([perekap()], second, 6000), []);
});

test("records flow to the right, and no two nodes share a place, even in a cycle", () => {
  const chain = [
    job("late", ["b", "side"], ["c"]),
    job("early", ["a"], ["b"]),
    job("twin", ["a"], ["d"]),
    job("alone", [], []),
  ];
  for (const node of layOut(chain)) for (const next of node.to) assert.equal(next.column, node.column + 1);
  const nodes = layOut([...chain, job("there", ["p"], ["q"]), job("back", ["q"], ["p"])]);
  assert.equal(new Set(nodes.map(({ column, row }) => `${column} ${row}`)).size, 13);
});
