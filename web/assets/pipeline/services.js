// The services' health, and how far behind each is.

import { answers, lagOf } from "../data/jobs.js";
import { badge, element, prose, table } from "../dom.js";
import { age, bytes, number } from "../format.js";

const WITH_PARTITIONS = new Set(["perekap", "sink", "joiner"]);

/** @param {Api.Service[]} services */
export const problemCount = (services) => services.filter((service) => !service.serving).length;

/** @param {Api.Service[]} services */
export function servicesCard(services) {
  const rows = services.map((service) => [
    element("div", "", service.name || "unknown", element("small", "", `${service.address} ${service.version}`.trim())),
    service.serving ? badge("good", "Serving") : badge("bad", answers(service) ? "Not serving" : "No answer"),
    work(service),
  ]);
  return [table(["Service", "Health", "Work"], rows)];
}

/** @param {Api.Service[]} services */
export function warningsCard(services) {
  const problems = services.flatMap(({ name, dependencies }) =>
    dependencies.filter((d) => d.problem).map((d) => (name ? `${name}: ${d.name}: ${d.problem}` : d.problem)),
  );
  const warnings = services.flatMap(({ name, warnings }) => warnings.map((warning) => `${name}: ${warning}`));
  // Instances of one service repeat its warnings.
  return [
    ...problems.map((problem) => prose("notice bad", problem)),
    ...[...new Set(warnings)].map((warning) => prose("notice warn", warning)),
  ];
}

/** @param {Api.Service} service */
function work({ name, serving, spool, owned_partitions: partitions }) {
  if (spool)
    return Number(spool.size_bytes) > 0
      ? `spool ${bytes(spool.size_bytes)} of ${bytes(spool.limit_bytes)}`
      : "spool empty";
  if (partitions.length > 0) return `partition${partitions.length > 1 ? "s" : ""} ${partitions.join(", ")}`;
  return serving && WITH_PARTITIONS.has(name) ? "standing by" : "";
}

/** @param {Api.Service[]} services @param {number} now */
export function lagCard(services, now) {
  // Each instance reports the progress of all.
  const reports = new Map(services.filter(({ inputs }) => inputs.length > 0).map(({ name, inputs }) => [name, inputs]));
  const rows = [...reports].flatMap(([name, inputs]) =>
    [...new Set(inputs.map((input) => input.topic))].map((topic) => {
      const { offsets, ms } = lagOf(
        inputs.filter((input) => input.topic === topic),
        now,
      );
      return [
        element("div", "name", topic, element("small", "", name)),
        number(offsets),
        ms === undefined ? "–" : age(ms),
      ];
    }),
  );
  return [
    rows.length > 0
      ? table(["Topic", "#Lag", "#Oldest"], rows)
      : prose("placeholder", "No service knows its progress just now."),
  ];
}
