// The events that perekam refused, by device and reason.

import { badge, element, prose } from "../dom.js";
import { counted, time } from "../format.js";

const SHOWN = 10;

/** @param {Api.Service[]} services @param {boolean} utc */
export function refusalsCard(services, utc) {
  const recent = services
    .flatMap(({ refusals }) => refusals?.recent ?? [])
    .toSorted((a, b) => Date.parse(b.last_refuse_time) - Date.parse(a.last_refuse_time));
  if (recent.length === 0) return [];
  const total = services.reduce((sum, { refusals }) => sum + Number(refusals?.count ?? 0), 0);
  const more = recent.length > SHOWN ? " `rekap status --format json` lists more." : "";
  return [
    element("ul", "records", ...recent.slice(0, SHOWN).map((refusal) => item(refusal, utc))),
    prose("muted", `${counted(total, "event")} since perekam started.${more}`),
  ];
}

/** @param {Api.Refusal} refusal @param {boolean} utc */
function item({ device_id: device, field, reason, count, last_refuse_time: last }, utc) {
  return element(
    "li",
    "",
    element(
      "p",
      "",
      badge("bad", counted(count, "event")),
      device ? element("bdi", "name", device) : element("span", "muted", "no device"),
      element("bdi", "", `${field || "the event"} ${reason}`),
    ),
    element("small", "", `last at ${time(Date.parse(last), "second", utc)}`),
  );
}
